//! cuBLAS's two interfaces, and the driver's copy, as contenders.

use super::{Check, Entry, Operands};
use crate::{
    backend::Stopwatch,
    base::{error::Result, parallel::parallel_map},
    runtime::timing::Contender,
    tools::cublas::{Call, Cublas, Interface, Job, PlainCopy},
};

pub(super) const NAME: &str = "cuBLAS";

pub(super) struct Peer<'a>(&'a Job<'a>, Interface);

impl Contender for Peer<'_> {
    fn stopwatch(&self, launches: usize) -> Result<Stopwatch<'_>> {
        self.0.stopwatch(self.1, launches)
    }
}

impl Contender for PlainCopy {
    fn stopwatch(&self, launches: usize) -> Result<Stopwatch<'_>> {
        self.record(launches)
    }
}

/// Gives cuBLAS its own copies, as it cannot read wgpu's memory.
pub(super) fn upload<'a>(cublas: &'a Cublas, operands: &Operands) -> Result<Job<'a>> {
    let Operands { case, host, pitches, copies, .. } = operands;
    let formats = case.formats.map(|format| (format.ty, format.column_major));
    let call = Call::new(case.extents, formats, case.precision)?.scaled(case.scales)?;
    let job = Job::new(cublas, call, *pitches, *copies)?;
    job.write(host)?;
    match &operands.layer {
        Some([(bias, _), (residual, _)]) => job.into_layer(bias, residual),
        None => Ok(job),
    }
}

/// Runs and checks each interface.
pub(super) fn enter<'a>(job: &'a Result<Job<'a>>, operands: &Operands) -> Vec<Entry<Peer<'a>>> {
    let job = match job {
        Ok(job) => job,
        Err(why) => {
            return vec![Entry { name: NAME.into(), plan: None, checked: Err(why.clone()) }];
        }
    };
    let results = job.interfaces().iter().map(|&interface| -> Result<_> {
        let mut d = operands.first_d()?;
        job.run(interface, &mut d)?;
        Ok(d)
    });
    let results: Vec<_> = results.collect();
    let checks = parallel_map(results.into_iter(), |d| d.map(|d| operands.check(&d)));
    let entry = |(interface, check): (Interface, Result<Check>)| {
        let name = job.name(interface);
        // Only the better of the two is reported, so this is the one place to see the other fail.
        match &check {
            Ok(Check::Wrong(mismatch)) => log::warn!("{name}: {mismatch}"),
            Err(why) => log::info!("{name}: {why}"),
            Ok(_) => {}
        }
        let checked = check.map(|check| (Peer(job, interface), check));
        Entry { name, plan: None, checked }
    };
    job.interfaces().iter().copied().zip(checks).map(entry).collect()
}
