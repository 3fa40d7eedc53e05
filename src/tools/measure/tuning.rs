//! What tuning gains on a case.

use super::{Bench, Case, Entry, Measurement, Operands, own};
use crate::{
    api::plan::Plan,
    base::{error::Result, parallel::parallel_map},
};

/// Selection's pick and tuning's, measured after the choice so that luck in it does not count.
#[derive(Debug)]
pub struct Comparison {
    /// What selection picks.
    pub untuned: Measurement,
    /// The winner, unless that is the same.
    pub tuned: Option<Measurement>,
}

impl Comparison {
    /// The untuned speed divided by the tuned, if both results were right.
    pub fn ratio(&self) -> Option<f64> {
        let tuned = self.tuned.as_ref().unwrap_or(&self.untuned);
        Some(tuned.time()?.div_duration_f64(self.untuned.time()?))
    }
}

impl Bench {
    /// Fails if the device has a tuning file that cannot be written.
    pub fn check_tuning_file(&self) -> Result<()> {
        self.device.runtime.winners.check_file()
    }

    /// Tunes `case`, then checks and times the winner in turns with selection's pick.
    pub fn tune(&self, case: &Case) -> Result<Comparison> {
        let Self { device, method, .. } = self;
        let operands = Operands::new(device, case, method, self.cache_bytes)?;
        let gemm = own::gemm(&operands, 0)?;
        let tuned = gemm.tune(operands.d.view_as(operands.layouts(0)[2])?)?;

        let problem = &tuned.compiled().problem;
        let pick = device.runtime.select(problem, gemm.constraints)?;
        let differs = pick.way() != tuned.compiled().choice.way();
        let untuned = Plan::of_product(device, device.runtime.build(problem, pick)?, None);
        let plans: Vec<Plan> = [untuned].into_iter().chain(differs.then_some(tuned)).collect();
        let entries = parallel_map(plans.into_iter(), |plan| Entry {
            name: plan.kernel().to_string(),
            checked: own::bind_and_check(&operands, &plan),
            plan: Some(plan),
        });

        let contenders = entries.iter().flat_map(Entry::contender);
        let mut times = self.race(contenders, operands.copies).into_iter();
        let mut found: Vec<_> = entries.into_iter().map(|entry| entry.finish(&mut times)).collect();
        Ok(Comparison { untuned: found.remove(0), tuned: found.pop() })
    }
}
