//! What an open device keeps between launches: plans, kernels, workspaces and tuned choices.

mod attention;
pub(crate) mod binding;
mod conv;
mod memory;
mod planning;
#[cfg(feature = "cuda-unpinned")]
mod precompiled;
#[cfg(test)]
mod tests;
pub(crate) mod timing;
pub(crate) mod tune;
pub(crate) mod winners;

use std::{
    borrow::Cow,
    collections::HashMap,
    num::NonZeroUsize,
    sync::{Arc, Mutex, OnceLock},
};

use lru::LruCache;
use memory::Pool;
use winners::Winners;

use crate::{
    backend::{Backend, Program},
    base::{
        error::{Result, ensure},
        sync::lock,
    },
    codegen::epilogue::Scales,
    ops::{
        Schedule, Spec,
        gemm::{self, Choice, Constraints, Factors, Family, Kernel, Problem},
    },
};

/// How many plans, and how many kernels, a device keeps. The least recently used give way.
const KEPT: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub(crate) struct Runtime {
    backend: Box<dyn Backend>,
    /// The only one that may be used, if there is such.
    pub family: Option<Family>,
    pub winners: Winners,
    /// Whether what it compiles goes into a folder, for machines that cannot compile.
    precompiles: bool,
    programs: Mutex<LruCache<Spec, Arc<OnceLock<Result<Program>>>>>,
    plans: Mutex<LruCache<Request, Arc<Compiled>>>,
    candidates: Mutex<HashMap<(Family, Factors), Candidates>>,
    scratch: Mutex<Pool>,
}

type Candidates = Result<Vec<Kernel>>;

pub(crate) type Request = (Problem, Constraints);

/// A problem's steps, with their kernels compiled.
pub(crate) struct Compiled {
    pub problem: Problem,
    pub choice: Choice,
    pub schedule: Schedule,
    pub programs: Vec<Program>,
}

impl Compiled {
    /// The steps to run with these scales.
    pub fn schedule_for(&self, scales: &Scales) -> Cow<'_, Schedule> {
        match scales.alpha == 0.0.into() {
            true => Cow::Owned(self.schedule.without_factors()),
            false => Cow::Borrowed(&self.schedule),
        }
    }
}

impl Runtime {
    pub fn new(
        backend: Box<dyn Backend>,
        family: Option<Family>,
        winners: Winners,
        precompiles: bool,
    ) -> Self {
        Self {
            backend,
            family,
            winners,
            precompiles,
            programs: LruCache::new(KEPT).into(),
            plans: LruCache::new(KEPT).into(),
            candidates: Mutex::default(),
            scratch: Mutex::default(),
        }
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// The shipped kernels of `family` that may be used for these factors, or why there are none.
    pub fn candidates(&self, family: Family, factors: Factors) -> Result<Vec<Kernel>> {
        let only = self.family.unwrap_or(family);
        ensure!(only == family, NotSupported, "the device was opened for {only}, not {family}");
        let list = || gemm::candidates(family, factors, self.backend().caps());
        lock(&self.candidates).entry((family, factors)).or_insert_with(list).clone()
    }

    /// Says why `family` cannot be used for any type, if so.
    pub fn check_family(&self, family: Family) -> Result<()> {
        let attempts = Factors::all().map(|factors| self.candidates(family, factors).map(drop));
        attempts.reduce(|first, next| first.clone().or(next).or(first)).unwrap_or(Ok(()))
    }
}
