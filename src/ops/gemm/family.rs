//! The kernel families.

use std::{fmt, str::FromStr};

use super::{
    Factors, Kernel,
    kernels::{cooperative, cpu, hopper, mma, simt, skinny, tiny},
    recipe::{Recipe, Shipped},
};
use crate::base::{
    error::{Error, Result, error},
    numeric::ElementType::F16,
};

/// A way of multiplying: one main loop on one backend. It prints and parses as `cpu`, `wgsl-simt`,
/// `wgsl-coop`, `wgsl-skinny`, `wgsl-tiny`, `cuda-simt`, `cuda-skinny`, `cuda-tiny`, `sm70`, `sm75`,
/// `sm80`, `sm89` or `sm90`. Its order is for sorting, and says nothing of speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Family {
    /// The host's processor.
    Cpu,
    /// Plain arithmetic in WGSL, for every WebGPU device.
    WgslSimt,
    /// Tensor cores from WGSL, through cooperative matrices.
    WgslCoop,
    /// For an M or N of up to 16, in WGSL: it streams the large factor once.
    WgslSkinny,
    /// Plain arithmetic in CUDA, for every type and layout.
    CudaSimt,
    /// For an M or N of up to 16, in CUDA.
    CudaSkinny,
    /// Volta's tensor cores.
    Sm70,
    /// Turing's tensor cores.
    Sm75,
    /// Ampere's tensor cores, fed by asynchronous copies.
    Sm80,
    /// Hopper's tensor cores, fed by TMA.
    Sm90,
    /// For large batches with an M and N of up to 16, in WGSL: many matrices share a block.
    WgslTiny,
    /// For large batches with an M and N of up to 16, in CUDA.
    CudaTiny,
    /// Ampere's main loop, with the instruction for 8-bit floats of Ada and later cards.
    Sm89,
}

impl Family {
    pub(crate) const ALL: [Self; 13] = {
        use Family::*;
        [
            Cpu, WgslSimt, WgslCoop, WgslSkinny, WgslTiny, CudaSimt, CudaSkinny, CudaTiny, Sm70,
            Sm75, Sm80, Sm89, Sm90,
        ]
    };

    pub(super) fn recipe(self) -> &'static dyn Recipe {
        match self {
            Self::Cpu => &cpu::Cpu,
            Self::WgslSimt => &simt::Simt::Wgsl,
            Self::WgslCoop => &cooperative::Cooperative,
            Self::CudaSimt => &simt::Simt::Cuda,
            Self::WgslSkinny => &skinny::Skinny(simt::Simt::Wgsl),
            Self::CudaSkinny => &skinny::Skinny(simt::Simt::Cuda),
            Self::WgslTiny => &tiny::Tiny(skinny::Skinny(simt::Simt::Wgsl)),
            Self::CudaTiny => &tiny::Tiny(skinny::Skinny(simt::Simt::Cuda)),
            Self::Sm70 => &mma::Mma::Volta,
            Self::Sm75 => &mma::Mma::Turing,
            Self::Sm80 => &mma::Mma::Ampere,
            Self::Sm89 => &mma::Mma::Ada,
            Self::Sm90 => &hopper::Hopper,
        }
    }

    /// Whether it copies unaligned factors, instead of having kernels for them.
    pub(crate) fn repacks(self) -> bool {
        self.recipe().repacks()
    }

    /// Whether its threads load the factors straight into registers.
    pub(crate) fn streams(self) -> bool {
        self.recipe().streams()
    }

    /// Whether it splits or scales these factors, as their precision may allow.
    pub(crate) fn rewrites(self, factors: Factors) -> bool {
        let taken = self.recipe().takes(factors);
        factors.precision.rewrites() && (taken.parts() > 1 || taken.a == F16)
    }

    /// Whether it takes groups of rows, indices and triangles.
    pub(crate) fn takes_irregular(self) -> bool {
        self.recipe().takes_irregular()
    }

    /// The forms of a shipped kernel that suit groups of rows.
    pub(crate) fn for_groups(self, kernel: Kernel) -> Vec<Kernel> {
        let recipe = self.recipe();
        if recipe.is_only_for_dense(kernel) { vec![] } else { recipe.for_groups(kernel) }
    }

    #[cfg(test)]
    pub(crate) fn is_crowded(self, kernel: Kernel, factors: Factors) -> bool {
        self.recipe().is_crowded(kernel, factors)
    }

    pub(super) fn kernel(self, (block, warp, stages): Shipped) -> Kernel {
        Kernel::new(self, block, [warp[0], warp[1], block[2]], stages)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::WgslSimt => "wgsl-simt",
            Self::WgslCoop => "wgsl-coop",
            Self::CudaSimt => "cuda-simt",
            Self::WgslSkinny => "wgsl-skinny",
            Self::CudaSkinny => "cuda-skinny",
            Self::WgslTiny => "wgsl-tiny",
            Self::CudaTiny => "cuda-tiny",
            Self::Sm70 => "sm70",
            Self::Sm75 => "sm75",
            Self::Sm80 => "sm80",
            Self::Sm89 => "sm89",
            Self::Sm90 => "sm90",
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
