//! The kernel families.

use std::{fmt, str::FromStr};

use crate::error::{Error, Result, error};

/// A way of multiplying: one main loop on one backend. It prints and parses as `cpu`, `wgsl-simt`,
/// `wgsl-coop`, `cuda-simt`, `sm70`, `sm75` or `sm80`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Family {
    /// The host's processor.
    Cpu,
    /// Plain arithmetic in WGSL, for every WebGPU device.
    WgslSimt,
    /// Tensor cores from WGSL, through cooperative matrices.
    WgslCoop,
    /// Plain arithmetic in CUDA, for every type and layout.
    CudaSimt,
    /// Volta's tensor cores.
    Sm70,
    /// Turing's tensor cores.
    Sm75,
    /// Ampere's tensor cores, fed by asynchronous copies.
    Sm80,
}

impl Family {
    pub(crate) const ALL: [Self; 7] = {
        use Family::*;
        [Cpu, WgslSimt, WgslCoop, CudaSimt, Sm70, Sm75, Sm80]
    };

    fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::WgslSimt => "wgsl-simt",
            Self::WgslCoop => "wgsl-coop",
            Self::CudaSimt => "cuda-simt",
            Self::Sm70 => "sm70",
            Self::Sm75 => "sm75",
            Self::Sm80 => "sm80",
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Family {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|family| family.name() == text).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            error!(InvalidProblem, "unknown family {text:?}: the families are {names}")
        })
    }
}
