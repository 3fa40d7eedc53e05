//! Who touches which element: the index maps that WGSL and CUDA kernels share.
//!
//! A block multiplies an M × K tile of A by an N × K tile of Bᵀ, so both operands have coordinates
//! `(mn, k)`. Every map is data, yields [`Index`](super::index::Index) expressions, and is tested
//! at every coordinate through those same expressions.

#[cfg(test)]
pub(crate) mod audit;
mod block;
mod fragment;
mod order;
mod output;
mod shared;
mod thread_map;

pub(crate) use block::{BlockTile, OperandTile, Read, Shapes};
pub(crate) use fragment::Instruction;
pub(crate) use order::block_order;
pub(crate) use shared::SharedTile;
pub(crate) use thread_map::{ThreadMap, mode};

/// Which axis of an operand is contiguous in global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Major {
    K,
    Mn,
}

impl Major {
    /// Turns `(mn, k)` into `(contiguous, strided)`, and back.
    pub fn orient<T>(self, [mn, k]: [T; 2]) -> [T; 2] {
        match self {
            Self::K => [k, mn],
            Self::Mn => [mn, k],
        }
    }
}
