//! Everything that a compiled kernel depends on, and the source that it turns into.

use super::{Kernel, source};
use crate::{
    caps::Caps,
    epilogue::Epilogue,
    error::{Result, ensure},
    expr::Expr,
    numeric::ElementType,
    problem::Factors,
    tile::{BlockTile, Major, Shapes},
};

/// Holds no size, stride, offset or scalar: those are launch arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spec {
    /// Takes A, Bᵀ, D and the epilogue's inputs.
    Multiply(Multiply),
    /// Copies its first tensor into the zero-padded, aligned rows of its second.
    Repack(Repack),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Multiply {
    pub kernel: Kernel,
    pub factors: Factors,
    /// Which axis of A and of B threads walk along.
    pub majors: [Major; 2],
    /// A, B, D and the epilogue's inputs.
    pub tensors: Vec<TensorSpec>,
    pub epilogue: Expr,
    pub scalars: Vec<ElementType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TensorSpec {
    pub ty: ElementType,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// In whole, aligned vectors.
    Vector,
    /// With any strides.
    Strided,
    /// An input that is D itself, read through D's accessors.
    Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Repack {
    pub ty: ElementType,
    /// Whether the source's columns, not its rows, are closest to contiguous.
    pub transposes: bool,
}

/// A kernel's text, and what launching it takes. The entry point is [`Source::ENTRY`], and its one
/// argument is the [parameter block](super::Params).
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// For logs and file names: ASCII letters, digits, `-` and `_`. It is not unique.
    pub name: String,
    /// Whole WGSL, or CUDA C++ that includes some of [`Source::CUDA_FILES`].
    pub text: String,
    pub threads: u32,
    /// All of a block's shared memory. On CUDA it is dynamic.
    pub shared_bytes: u32,
    /// The PTX instruction that does the work, or a prefix of it.
    #[cfg_attr(not(test), allow(dead_code, reason = "for the checks of compiled code"))]
    pub instruction: Option<String>,
}

impl Source {
    pub const ENTRY: &str = "warptile";

    /// The files under `cuda/`, by the names that `#include` uses.
    pub const CUDA_FILES: &[(&str, &str)] = source::cuda::FILES;
}

impl Spec {
    pub fn source(&self, caps: &Caps) -> Result<Source> {
        match self {
            Self::Multiply(spec) => {
                spec.kernel.family.recipe().source(spec, &spec.tile(caps)?, caps)
            }
            Self::Repack(spec) => source::repack(*spec, caps),
        }
    }
}

impl Multiply {
    /// `kernel` on aligned operands, storing the bare sum as `output`.
    pub fn plain(
        kernel: Kernel,
        factors: Factors,
        majors: [Major; 2],
        output: ElementType,
    ) -> Self {
        let tensors =
            [factors.a, factors.b, output].map(|ty| TensorSpec { ty, access: Access::Vector });
        let epilogue = Epilogue::identity(factors.accumulator()).expr.stored_as(output);
        Self { kernel, factors, majors, tensors: tensors.into(), epilogue, scalars: vec![] }
    }

    pub fn shapes(&self) -> Shapes {
        let Kernel { block, warp, stages, .. } = self.kernel;
        Shapes { block, warp, stages, majors: self.majors }
    }

    /// The kernel's index maps, or why it cannot run on this device.
    pub fn tile(&self, caps: &Caps) -> Result<BlockTile> {
        let tile = self.kernel.family.recipe().tile(self, caps)?;
        let (threads, bytes) = (tile.threads, tile.shared_bytes);
        ensure!(
            threads <= caps.threads && bytes <= caps.shared_bytes,
            NotSupported,
            "it needs {threads} threads and {bytes} bytes of shared memory, and a block of this \
             device can have {} and {}",
            caps.threads,
            caps.shared_bytes
        );
        let [m, n, _] = self.kernel.block;
        let sums = m * n / threads;
        ensure!(sums <= 256, NotSupported, "{sums} sums do not fit in a thread's registers");
        let copies = tile.operands[0].copies.values() + tile.operands[1].copies.values();
        ensure!(copies <= 24, NotSupported, "a thread can copy 24 vectors a tile, not {copies}");
        Ok(tile)
    }
}
