//! Products in which a row's bits do not depend on what other rows there are.
//!
//! Kernels of one family add in one order if their tiles are equally deep, whatever their other
//! extents. So all that must not follow M is that depth, and where K is cut.

use super::{Kernel, Problem};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
    },
    ops::rows::Fold,
};

/// No tile has more rows or columns, and no element or its copy more bytes.
const LARGEST_SIDE: u64 = 256;
const LARGEST_ELEMENT: u64 = 32;

impl Problem {
    pub fn into_batch_invariant(self) -> Result<Self> {
        ensure!(
            self.reduction.as_ref().is_none_or(|to| to.fold != Fold::Sum),
            NotSupported,
            "a batch-invariant product cannot sum its rows or columns: store D, and reduce that"
        );
        Ok(Self { is_batch_invariant: true, ..self })
    }

    /// The K of its pieces: so little that one tile's work and factors are within the device's limits.
    pub(super) fn invariant_depth(&self, caps: &Caps) -> usize {
        let per_k = caps.work(self.factors().accumulator(), 1, LARGEST_SIDE.pow(2), 2);
        let room = caps.binding_bytes.min(caps.workspace_bytes as u64);
        let most = (caps.submission_work / per_k).min(room / LARGEST_SIDE / LARGEST_ELEMENT);
        1 << most.max(LARGEST_SIDE).ilog2()
    }
}

/// Keeps the kernels of the depth that most of them have.
pub(super) fn keep_one_order(kernels: &mut Vec<Kernel>) {
    // With few rows, a single stage waits for memory at each step, so deep ones count for more.
    let votes = |kernel: &Kernel| if kernel.stages == 1 { kernel.block[2].min(64) } else { 1 };
    let support = |depth: &u32| -> u32 {
        kernels.iter().filter(|kernel| kernel.block[2] == *depth).map(votes).sum()
    };
    let usual = kernels.iter().map(|kernel| kernel.block[2]).max_by_key(support);
    kernels.retain(|kernel| Some(kernel.block[2]) == usual);
}
