//! A kernel's text: a short generated header, then hand-written files that call it.

use super::cuda;

/// A kernel's text, and what launching it takes. The entry point is [`Source::ENTRY`], and its one
/// argument is the parameter block.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// That of its `Spec`.
    #[cfg_attr(
        not(any(feature = "wgpu", feature = "cuda-unpinned")),
        expect(dead_code, reason = "for compilers")
    )]
    pub name: String,
    /// Whole WGSL, or CUDA C++ that includes some of [`Source::CUDA_FILES`].
    pub text: String,
    #[cfg_attr(
        not(feature = "cuda-unpinned"),
        expect(dead_code, reason = "WGSL states them itself")
    )]
    pub needs: Needs,
    /// The PTX instruction that does the work, or a prefix of it.
    #[cfg_attr(not(test), allow(dead_code, reason = "for the checks of compiled code"))]
    pub instruction: Option<String>,
}

/// What launching a kernel takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Needs {
    pub threads: u32,
    /// All of a block's shared memory. On CUDA it is dynamic.
    pub shared_bytes: u32,
    /// What only Hopper's own instructions need, if it uses them.
    pub hopper: Option<HopperLaunch>,
}

impl Needs {
    pub const fn new(threads: u32, shared_bytes: u32) -> Self {
        Self { threads, shared_bytes, hopper: None }
    }
}

/// Such a kernel takes a second argument: the tensor maps of A, B and D.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct HopperLaunch {
    /// The blocks in a cluster.
    pub cluster: u32,
    pub boxes: [Option<BoxShape>; 3],
}

/// What TMA moves at once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct BoxShape {
    /// Whether lines are the tensor's columns, not its rows.
    pub transposed: bool,
    /// The elements in a line, and the lines.
    pub extents: [u32; 2],
    /// Whether it has no more lines than the tensor.
    pub shrinks: bool,
    /// Whether `f32` is rounded to TF32 on the way. The tensor cores would truncate it.
    pub rounds: bool,
    /// The dimensions of the image, if lines are the pixels under one tap of a sliding window.
    pub im2col: Option<usize>,
}

impl BoxShape {
    /// Whether a factor's box may shrink, if so many blocks of a cluster share its tile. Its lines
    /// must not be K's, where the zeros count, and each sharer must know what the others bring.
    pub fn can_shrink(transposed: bool, sharers: u32) -> bool {
        !transposed && sharers == 1
    }
}

impl Source {
    #[cfg(any(feature = "wgpu", feature = "cuda-unpinned"))]
    pub const ENTRY: &str = "warptile";

    /// The files under `cuda/`, by the names that `#include` uses.
    #[cfg(feature = "cuda-unpinned")]
    pub const CUDA_FILES: &[(&str, &str)] = cuda::FILES;

    /// The text with the files that it includes, for a compiler that has none of them.
    pub fn standalone(&self) -> String {
        cuda::standalone(&self.text)
    }
}
