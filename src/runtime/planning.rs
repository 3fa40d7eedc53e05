//! From a problem to its compiled kernels, which the device remembers.

use std::sync::{Arc, OnceLock};

use super::{Compiled, Request, Runtime, winners::Class};
use crate::{
    backend::Program,
    base::{
        error::{Error, ErrorKind, Result},
        parallel::parallel_map,
        sync::lock,
    },
    ops::{
        Schedule, Spec,
        gemm::{self, Choice, Constraints, Problem, Reach, SplitK, Way},
    },
};

/// Tuning never cuts K finer, so a file that does is not believed.
const MOST_TUNED_SLICES: u32 = 256;

impl Runtime {
    /// What the cost model picks of the kernels that the device can get, whatever has been tuned.
    pub(crate) fn select(&self, problem: &Problem, constraints: Constraints) -> Result<Choice> {
        let constraints = Constraints { family: self.family, ..constraints };
        let choice = self.select_any(problem, constraints);
        #[cfg(feature = "cuda-unpinned")]
        let choice = self.select_precompiled(problem, constraints, choice?);
        choice
    }

    /// The ways that tuning may take, the most promising first.
    pub(crate) fn rank(&self, problem: &Problem, constraints: Constraints) -> Result<Vec<Way>> {
        let constraints = Constraints { family: self.family, ..constraints };
        let ways = self.rank_any(problem, constraints, Reach::RunnerUp);
        #[cfg(feature = "cuda-unpinned")]
        let ways = self.rank_precompiled(problem, constraints, ways?);
        ways
    }

    pub(super) fn select_any(&self, problem: &Problem, constraints: Constraints) -> Result<Choice> {
        gemm::select(problem, self.backend().caps(), constraints, |family, x| {
            self.candidates(family, x)
        })
    }

    pub(super) fn rank_any(
        &self,
        problem: &Problem,
        constraints: Constraints,
        reach: Reach,
    ) -> Result<Vec<Way>> {
        let candidates = |family, factors| self.candidates(family, factors);
        gemm::rank(problem, self.backend().caps(), constraints, reach, candidates)
    }

    pub(super) fn choice_of(
        &self,
        problem: &Problem,
        constraints: Constraints,
        way: Way,
    ) -> Result<Choice> {
        let (kernel, split) = (Some(way.kernel), Some(way.split));
        self.select_any(problem, Constraints { kernel, split, ..constraints })
    }

    /// The problem's class, unless there is nothing to tune.
    pub(crate) fn class(&self, problem: &Problem, constraints: Constraints) -> Option<Class> {
        Class::of(problem, Constraints { family: self.family, ..constraints })
    }

    /// The winner of the problem's class, if it has one that tuning could take for this very problem.
    pub(crate) fn recall(&self, problem: &Problem, constraints: Constraints) -> Option<Choice> {
        let way @ Way { kernel, split } = self.winners.get(|| self.class(problem, constraints))?;
        let splits_well = match constraints.split {
            Some(forced) => split == forced,
            None => matches!(split, SplitK::Parallel(1..=MOST_TUNED_SLICES) | SplitK::Stream),
        };
        if !splits_well || self.rank(problem, constraints).ok()?.iter().all(|x| x.kernel != kernel)
        {
            log::warn!("ignoring the tuned {kernel} with {split:?}: it does not suit this product");
            return None;
        }
        let reason = "tuned for products like this one".into();
        Choice::new(way, problem.factors(), self.backend().caps(), reason).ok()
    }

    /// Makes `way` the winner of `class`, for every plan from now on.
    pub(crate) fn remember(&self, class: Class, way: Way) {
        self.winners.insert(class, way);
        lock(&self.plans).clear();
    }

    pub(crate) fn has_compiled(&self, request: &Request) -> bool {
        lock(&self.plans).contains(request)
    }

    /// What to compile in place of `request`, if an earlier release precompiled it as `older`.
    #[cfg_attr(not(feature = "cuda-unpinned"), expect(unused_variables))]
    pub(crate) fn older_request(
        &self,
        request: &Request,
        older: impl FnOnce() -> Result<Problem>,
    ) -> Result<Option<Request>> {
        #[cfg(feature = "cuda-unpinned")]
        if self.precompiled().is_some() && !self.has_compiled(request) {
            return Ok(self.older_precompiled(request, older()?));
        }
        Ok(None)
    }

    /// Chooses and compiles, or remembers having done so.
    pub(crate) fn compile(&self, request: Request) -> Result<Arc<Compiled>> {
        self.hear_refusals();
        if let Some(compiled) = lock(&self.plans).get(&request) {
            return Ok(compiled.clone());
        }
        let (problem, constraints) = (&request.0, request.1);
        // Selection comes first even so, as it refuses what the device cannot do.
        let selected = self.select(problem, constraints)?;
        let tuned = self.recall(problem, constraints).and_then(|choice| {
            let (kernel, built) = (choice.kernel, self.build(problem, choice));
            built.inspect_err(|why| log::warn!("ignoring the tuned {kernel}: {why}")).ok()
        });
        let compiled =
            tuned.map_or_else(|| self.build_or_next(problem, constraints, selected), Ok)?;
        #[cfg(feature = "cuda-unpinned")]
        self.reserve_for_product(problem, constraints)?;

        let _evicted = lock(&self.plans).push(request, compiled.clone());
        Ok(compiled)
    }

    /// Builds `choice`, or if the compiler refuses it, the best of the other ways that it takes.
    fn build_or_next(
        &self,
        problem: &Problem,
        constraints: Constraints,
        choice: Choice,
    ) -> Result<Arc<Compiled>> {
        let refused = choice.kernel;
        let why = match self.build(problem, choice.clone()) {
            Err(why) if is_refusal(&why) && constraints.kernel.is_none() && !self.has_folder() => {
                why
            }
            outcome => return outcome,
        };
        // A product that is past the scheduler's limits is no compiler's fault.
        choice.schedule(problem, self.backend().caps())?;
        let constraints = Constraints { family: self.family, ..constraints };
        for way in self.rank_any(problem, constraints, Reach::All)? {
            let mut next = self.choice_of(problem, constraints, way)?;
            next.reason = format!("the next best, as {refused} could not be built");
            match self.build(problem, next) {
                Err(also) if is_refusal(&also) => {}
                outcome => {
                    log::warn!("using {} in place of {refused}: {why}", way.kernel);
                    return outcome;
                }
            }
        }
        Err(why)
    }

    /// Whether it fills or reads a precompiled folder, whose faults are the user's to see.
    pub(super) fn has_folder(&self) -> bool {
        #[cfg(feature = "cuda-unpinned")]
        if self.precompiled().is_some() {
            return true;
        }
        self.precompiles
    }

    /// Has every plan made anew if a kernel turned out to be refused.
    fn hear_refusals(&self) {
        for (spec, why) in self.backend().late_refusals() {
            lock(&self.plans).clear();
            lock(&self.programs).put(spec, Arc::new(Err(why).into()));
        }
    }

    pub(crate) fn build(&self, problem: &Problem, choice: Choice) -> Result<Arc<Compiled>> {
        let schedule = choice.schedule(problem, self.backend().caps())?;
        let programs = self.programs_of(&schedule.specs)?;
        Ok(Arc::new(Compiled { problem: problem.clone(), choice, schedule, programs }))
    }

    /// The kernels of any operator but the product.
    pub(crate) fn programs(&self, schedule: &Schedule) -> Result<Vec<Program>> {
        #[cfg(feature = "cuda-unpinned")]
        self.reserve_for_copy(&schedule.specs)?;
        self.programs_of(&schedule.specs)
    }

    /// Those that are new are compiled side by side.
    pub(super) fn programs_of(&self, specs: &[Spec]) -> Result<Vec<Program>> {
        let is_new = |spec: &&Spec| !lock(&self.programs).contains(spec);
        if specs.len() > 1 && specs.iter().filter(is_new).count() > 1 {
            return parallel_map(specs.iter(), |spec| self.program(spec)).into_iter().collect();
        }
        specs.iter().map(|spec| self.program(spec)).collect()
    }

    /// Threads compile different kernels side by side, and wait for each other on the same one.
    pub(crate) fn program(&self, spec: &Spec) -> Result<Program> {
        let mut programs = lock(&self.programs);
        let (cell, evicted) = match programs.get(spec) {
            Some(cell) => (cell.clone(), None),
            None => {
                let cell = Arc::<OnceLock<_>>::default();
                (cell.clone(), programs.push(spec.clone(), cell))
            }
        };
        // Unloading a kernel waits for the device, so the lock goes first.
        drop(programs);
        drop(evicted);
        let program = cell.get_or_init(|| self.backend().compile(spec)).clone();
        if program.as_ref().is_err_and(|why| !is_refusal(why) || self.has_folder()) {
            // The cause may pass, as lack of memory does.
            lock(&self.programs).pop(spec);
        }
        program
    }
}

/// Whether a failure is one kernel's own, and would come again.
pub(super) fn is_refusal(why: &Error) -> bool {
    matches!(why.kind(), ErrorKind::Internal | ErrorKind::NotSupported)
}
