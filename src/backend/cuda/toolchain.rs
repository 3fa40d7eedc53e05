//! From a kernel's source to code that a driver can load.

use std::{cell::OnceCell, fmt, time::Instant};

use super::{
    cache::Cache,
    card::{Card, Version},
    discover,
    nvrtc::{Nvrtc, Output},
    target::Target,
};
use crate::{
    base::{
        caps::{Api, Caps},
        error::Result,
    },
    codegen::source::Source,
};

/// An installed NVRTC, set to one target.
pub(crate) struct Toolchain {
    pub(super) nvrtc: Nvrtc,
    pub(super) target: Target,
    cache: Cache,
}

impl Toolchain {
    pub fn for_card(card: &Card) -> Result<Self> {
        let ideal = Target::Cubin(card.arch);
        discover::find(ideal, |nvrtc| nvrtc.for_card(card.arch, card.driver)).map(Self::new)
    }

    /// For an architecture, with no card.
    pub fn for_arch(arch: u32) -> Result<Self> {
        discover::find(Target::Ptx(arch), |nvrtc| nvrtc.for_arch(arch)).map(Self::new)
    }

    fn new((nvrtc, target): (Nvrtc, Target)) -> Self {
        Self { nvrtc, target, cache: Cache::from_env() }
    }

    /// `caps`, less what this compiler lacks.
    pub(super) fn limit(&self, mut caps: Caps) -> Caps {
        if let Api::Cuda { has_ptx_84, .. } = &mut caps.api {
            *has_ptx_84 = self.nvrtc.compiler.version >= Version(12, 4);
        }
        caps
    }

    /// For a kernel that is no plan's. It may include the files under `cuda/`, and is not cached.
    #[cfg(all(feature = "cli", feature = "cuda"))]
    pub fn code_of(&self, name: &str, text: &str) -> Result<Vec<u8>> {
        let output = self.nvrtc.run(
            name,
            text,
            Source::CUDA_FILES,
            self.target,
            Nvrtc::options(self.target),
        )?;
        Ok(if output.cubin.is_empty() { output.ptx.into() } else { output.cubin })
    }

    pub fn code(&self, source: &Source) -> Result<Vec<u8>> {
        self.cached(source, self.target, || self.compile(source, self.target))
    }

    /// Machine code for the target's architecture, and PTX, from one compilation.
    pub(super) fn cubin_and_ptx(&self, source: &Source) -> Result<[Vec<u8>; 2]> {
        let (arch, output) = (self.target.arch(), OnceCell::new());
        let compile = || output.get_or_init(|| self.compile(source, Target::Cubin(arch))).clone();
        let [cubin, ptx] = [Target::Cubin(arch), Target::Ptx(arch)];
        Ok([self.cached(source, cubin, compile)?, self.cached(source, ptx, compile)?])
    }

    fn cached(
        &self,
        source: &Source,
        target: Target,
        compile: impl FnOnce() -> Result<Output>,
    ) -> Result<Vec<u8>> {
        self.cache.get(source, &self.nvrtc.build, target, || {
            compile().map(|output| match target {
                Target::Cubin(_) => output.cubin,
                Target::Ptx(_) => output.ptx.into(),
            })
        })
    }

    fn compile(&self, source: &Source, target: Target) -> Result<Output> {
        let start = Instant::now();
        let output = self.nvrtc.compile(source, target)?;
        log::debug!("compiled {} in {:.1?}\n{}", source.name, start.elapsed(), output.log);
        Ok(output)
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.nvrtc, self.target)
    }
}
