//! Choosing, compiling and tuning the kernels of attention.

use super::{Runtime, planning::is_refusal, timing::Launches, tune, winners::Class};
use crate::{
    backend::Commands,
    base::{error::Result, parallel::parallel_map},
    ops::{
        Schedule,
        attention::{self, Attending},
        gemm::{Constraints, Way},
    },
};

impl Runtime {
    /// The steps of the tuned way, or else of the best that can be compiled or was precompiled.
    pub fn attention(&self, problem: &Attending, constraints: Constraints) -> Result<Schedule> {
        let (constraints, caps) =
            (Constraints { family: self.family, ..constraints }, self.backend().caps());
        let mut ways = attention::rank(problem, constraints, caps)?;
        if let Some(Way { kernel, split }) =
            self.winners.get(|| Class::of_attention(problem, constraints))
        {
            let tuned = Constraints { kernel: Some(kernel), split: Some(split), ..constraints };
            let suits = ways.iter().any(|way| way.kernel == kernel) && split.slices() > 0;
            ways.splice(..0, if suits { attention::rank(problem, tuned, caps)? } else { vec![] });
        }
        #[cfg(feature = "cuda-unpinned")]
        self.fit_attention_to_folder(problem, &mut ways)?;
        let build = |way| {
            let schedule = Schedule::attention(problem, way, caps)?;
            Ok((self.programs(&schedule).map(drop), schedule))
        };
        let why = match build(ways[0])? {
            (Err(why), _)
                if is_refusal(&why) && constraints.kernel.is_none() && !self.has_folder() =>
            {
                why
            }
            (outcome, schedule) => return outcome.map(|()| schedule),
        };
        let plain = Constraints {
            family: self.family.or(attention::plain_family(caps).into()),
            ..constraints
        };
        for &way in ways[1..].iter().chain(&attention::rank(problem, plain, caps)?) {
            if let (Ok(()), schedule) = build(way)? {
                log::warn!("using {} in place of {}: {why}", way.kernel, ways[0].kernel);
                return Ok(schedule);
            }
        }
        Err(why)
    }

    /// `bind` gives a launch that writes nothing of the caller's.
    pub fn tune_attention(
        &self,
        problem: &Attending,
        constraints: Constraints,
        bind: impl Fn(Way) -> Result<Commands> + Sync,
    ) -> Result<()> {
        let constraints = Constraints { family: self.family, ..constraints };
        let Some(class) = Class::of_attention(problem, constraints) else { return Ok(()) };
        tune::check_can_wait()?;
        let (ranked, _turn) =
            (attention::rank(problem, constraints, self.backend().caps())?, self.winners.turn());
        let (ways, mut field) = (tune::shortlist(ranked[0], &ranked), vec![]);
        for (&way, launch) in ways.iter().zip(parallel_map(ways.iter(), |&way| bind(way))) {
            match launch {
                Ok(launch) => field.push((way, Launches::new(self.backend(), &[launch]))),
                Err(why) if field.is_empty() => return Err(why),
                Err(why) => log::warn!("tuning without {} and {:?}: {why}", way.kernel, way.split),
            }
        }
        self.remember(class, tune::fastest(&field, 1)?);
        Ok(())
    }
}
