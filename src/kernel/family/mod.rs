//! The kernel families.

mod cooperative;
mod cpu;
mod hopper;
mod mma;
mod simt;
mod skinny;
mod tiny;

use std::{fmt, str::FromStr};

use super::{
    Kernel, Source,
    spec::{Access, Multiply},
};
use crate::{
    caps::Caps,
    error::{Error, Result, error},
    operand::Operand,
    problem::{Factors, Problem},
    tile::{BlockTile, Major, Maps},
};

/// The greatest M or N that the skinny families are for.
pub(super) const SKINNY: usize = 16;
/// The greatest M and N that the tiny families are for.
pub(super) const TINY: usize = 16;

/// What a family must say for its kernels to be selected, scheduled and compiled.
pub(super) trait Recipe {
    /// What its kernels multiply when a product has these factors. The other methods get this.
    fn takes(&self, factors: Factors) -> Factors {
        factors.real()
    }

    /// The M, N and K of its multiply instructions, best first, or why it has none for these factors.
    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>>;

    /// The multiply-adds that one processor does in a cycle, at best.
    fn peak(&self, factors: Factors, caps: &Caps) -> f64;

    /// Whether the device takes its instructions, but is faster without them.
    fn is_imitated(&self, _: Factors, _: &Caps) -> bool {
        false
    }

    /// The shapes that it ships, for factors that it serves. Some may not fit the device.
    fn shipped(&self, factors: Factors, caps: &Caps) -> Vec<Kernel>;

    /// How it takes an `(mn, k)` operand.
    fn intake(&self, operand: Operand, caps: &Caps) -> Intake;

    fn style(&self, _: Factors) -> Style {
        Style::Tiled
    }

    /// Whether its sums leave registers only for the plainest epilogue, stored whole.
    fn is_crowded(&self, _: Kernel, _: Factors) -> bool {
        false
    }

    /// The index maps of a [tiled](Style::Tiled) kernel.
    fn tile(&self, _: &Multiply, _: &Caps) -> Result<BlockTile> {
        Err(error!(NotSupported, "it has no thread maps"))
    }

    /// A kernel's maps, or why it cannot be built for this device.
    fn maps(&self, spec: &Multiply, caps: &Caps) -> Result<Maps> {
        Ok(Maps::Block(spec.tile(caps)?.into()))
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source>;
}

/// How a family's kernels get their factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// A block for each tile, whose threads copy them to shared memory.
    Tiled,
    /// Blocks that stay on their processors, fed by the copy engine.
    Persistent,
    /// Threads load runs straight into registers, as an epilogue does.
    Streaming,
}

/// A kernel's block, warp and stages.
pub(super) type Shipped = ([u32; 3], [u32; 2], u32);

#[derive(Clone, Copy, Debug)]
pub(super) struct Intake {
    pub major: Major,
    pub access: Access,
    /// Whether the operand must first be copied to where it has that major and access.
    pub repack: bool,
}

impl Intake {
    /// In aligned 16-byte vectors along `major`.
    fn vectors(operand: Operand, major: Major) -> Self {
        let repack = !has_vectors(operand, major, operand.ty.per_vector());
        Self { major, access: Access::Vector, repack }
    }
}

/// The axis along which an `(mn, k)` operand's elements lie closest together.
fn major_of(operand: Operand) -> Major {
    if operand.layout.is_column_major() { Major::Mn } else { Major::K }
}

fn has_vectors(operand: Operand, major: Major, width: u32) -> bool {
    let lines = if major == Major::K { operand.layout } else { operand.layout.t() };
    lines.has_vector_rows(width as usize)
}

/// A way of multiplying: one main loop on one backend. It prints and parses as `cpu`, `wgsl-simt`,
/// `wgsl-coop`, `wgsl-skinny`, `wgsl-tiny`, `cuda-simt`, `cuda-skinny`, `cuda-tiny`, `sm70`, `sm75`,
/// `sm80` or `sm90`. Its order is for sorting, and says nothing of speed.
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
    /// Hopper's tensor cores, fed by its copy engine.
    Sm90,
    /// For large batches with an M and N of up to 16, in WGSL: many matrices share a block.
    WgslTiny,
    /// For large batches with an M and N of up to 16, in CUDA.
    CudaTiny,
}

impl Family {
    pub(crate) const ALL: [Self; 12] = {
        use Family::*;
        [
            Cpu, WgslSimt, WgslCoop, WgslSkinny, WgslTiny, CudaSimt, CudaSkinny, CudaTiny, Sm70,
            Sm75, Sm80, Sm90,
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
            Self::Sm90 => &hopper::Hopper,
        }
    }

    pub(crate) fn is_skinny(self) -> bool {
        matches!(self, Self::WgslSkinny | Self::CudaSkinny)
    }

    pub(crate) fn is_tiny(self) -> bool {
        matches!(self, Self::WgslTiny | Self::CudaTiny)
    }

    /// Whether its threads load the factors straight into registers.
    pub(crate) fn streams(self) -> bool {
        self.is_skinny() || self.is_tiny()
    }

    #[cfg(test)]
    pub(crate) fn is_crowded(self, kernel: Kernel, factors: Factors) -> bool {
        self.recipe().is_crowded(kernel, factors)
    }

    /// The product as its kernels take it: with D's rows contiguous, unless the factors matter more.
    /// A skinny kernel wants the small one first, and a complex B is copied at twice its size.
    pub(super) fn orient(self, problem: &Problem) -> Problem {
        let problem = problem.with_row_major_output();
        let [_, m, n, _] = problem.extents();
        let swaps = if self.is_skinny() {
            n <= SKINNY && SKINNY < m
        } else {
            problem.a.ty.is_complex() && n / 16 > m
        };
        if swaps { problem.transposed() } else { problem }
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
