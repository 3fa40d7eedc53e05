//! Operators along rows. A task takes what a block would: one segment of each of some rows.

mod fold;
mod normalize;

use super::{
    Cpu,
    epilogue::{Addends, Epilogue},
    matrix::Matrix,
    memory::{Aligned, Locked, Scratch},
    simd::LANES,
    tiling::Tiling,
};
use crate::{
    base::{
        error::Result,
        numeric::ElementType::{F32, F64},
    },
    codegen::interface::{Named, Word},
    ops::rows::{RowKernel, RowKind},
};

/// The least elements that are worth more than one thread.
const PARALLEL: usize = 1 << 16;

/// A dispatch, and the formulas that all its kinds have.
struct Job<'a> {
    cpu: &'a Cpu,
    kernel: &'a RowKernel,
    locked: &'a Locked<'a>,
    values: Epilogue<'a>,
    epilogue: Epilogue<'a>,
}

#[derive(Clone, Copy)]
struct Task {
    /// Its `[batch, row, column]`, and its rows and columns, of which there may be none.
    origin: [usize; 3],
    extents: [usize; 2],
    /// Which of its rows' segments it has.
    segment: usize,
}

impl Cpu {
    pub(super) fn rows(&self, kernel: &RowKernel, locked: &Locked) -> Result<()> {
        let interface = &kernel.interface;
        let values = Epilogue::named(self.simd, Named::Values, interface, locked);
        let epilogue = Epilogue::new(self.simd, interface, locked);
        let job = Job { cpu: self, kernel, locked, values, epilogue };
        match (kernel.kind, interface.sum) {
            (RowKind::Fold(fold), F32) => job.fold::<f32>(fold),
            (RowKind::Fold(fold), F64) => job.fold::<f64>(fold),
            (RowKind::Fold(fold), _) => job.fold::<i32>(fold),
            (RowKind::Normalize(kind, phase), F32) => job.normalize::<f32>(kind, phase),
            (RowKind::Normalize(kind, phase), _) => job.normalize::<f64>(kind, phase),
        }
    }
}

impl Job<'_> {
    fn source(&self, name: Named) -> Epilogue<'_> {
        Epilogue::named(self.cpu.simd, name, &self.kernel.interface, self.locked)
    }

    /// The results of a segment, or the statistics to merge.
    fn k(&self) -> usize {
        self.locked.dispatch.params.words[Word::K] as usize
    }

    /// Tasks' windows do not overlap.
    fn each(&self, work: impl Fn(Task, &mut Scratch) -> Result<()> + Sync) -> Result<()> {
        use Word::*;
        let [batch, m, n, team] = self.locked.dispatch.params.words.get([Batches, M, N, Team]);
        let (block, threads) = (self.kernel.block, &self.cpu.threads);
        let width = team * block.share();
        let rows = block.threads as usize * block.share() / width.min(n.max(self.k())).max(1);
        let tiling = Tiling::new([batch, m, n.max(1)], [rows, width]);
        let count = if (batch * m).saturating_mul(n) < PARALLEL { 1 } else { threads.count };
        threads.run(tiling.len(), count, |task, scratch| {
            let (origin, [rows, columns]) = tiling.nth(task);
            work(
                Task { origin, extents: [rows, columns.min(n)], segment: origin[2] / width },
                scratch,
            )
        })
    }

    /// Stores `results` in the task's rows of D, from `column` on.
    ///
    /// # Safety
    /// Those elements must be the task's alone.
    unsafe fn finish<T: bytemuck::Pod>(
        &self,
        Task { origin: [batch, row, _], extents: [rows, _], .. }: Task,
        column: usize,
        results: &[T],
        registers: &mut Aligned,
    ) -> Result<()> {
        let extents @ [_, width] = [rows, results.len() / rows];
        let matrix = Matrix::of(results, self.kernel.interface.sum, extents, width);
        let addends = Addends { matrix, origin: [0; 3], count: 1, below: 0 };
        // SAFETY: it is the caller's promise.
        unsafe { self.epilogue.finish(addends, [batch, row, column], extents, registers) }
    }
}

/// `merge` over the `term` of each value, in an order that vectors can take. `start` must change
/// nothing by being merged.
#[inline(always)]
pub(super) fn across_lanes<T: Copy>(
    values: &[T],
    start: T,
    term: impl Fn(T) -> T,
    merge: impl Fn(T, T) -> T,
) -> T {
    let ((vectors, rest), mut lanes) = (values.as_chunks::<LANES>(), [start; LANES]);
    for vector in vectors {
        for lane in 0..LANES {
            lanes[lane] = merge(lanes[lane], term(vector[lane]));
        }
    }
    let mut all = start;
    for lane in 0..LANES {
        all = merge(all, lanes[lane]);
    }
    for &value in rest {
        all = merge(all, term(value));
    }
    all
}
