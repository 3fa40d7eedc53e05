//! Copies, fills, maps, gathers, scatters and the sum over slices: an epilogue with no product before it.

use std::ops::{AddAssign, Mul};

use bytemuck::Pod;

use super::{
    Cpu,
    epilogue::{Addends, Epilogue},
    matrix::Matrix,
    memory::{Locked, Scratch},
    tiling::Tiling,
    weights::{RUN, Weights},
};
use crate::{
    base::{error::Result, numeric::ElementType::F32},
    codegen::interface::{Named, Role, Word},
    ops::pass::{Pass, PassKind},
};

/// The elements of a task, and the least that are worth more than one thread.
const TASK: usize = 1 << 14;
const PARALLEL: usize = 1 << 16;
/// The columns of a task that scatters.
const SCATTERED: usize = 1024;

impl Cpu {
    pub(super) fn pass(&self, spec: &Pass, locked: &Locked) -> Result<()> {
        let words = &locked.dispatch.params.words;
        let [m, n, count] = words.get([Word::M, Word::N, Word::Slices]);
        let batch = locked.dispatch.grid[1] as usize;
        let (a, epilogue) =
            (locked.matrix(Role::A), Epilogue::new(self.simd, &spec.interface, locked));
        let (matrix, widest) = match spec.kind {
            PassKind::Transpose(_) => (a.t(), TASK.isqrt()),
            PassKind::Copy | PassKind::Reduce(_) => (a, TASK),
            PassKind::Gather | PassKind::Scatter => return self.indexed(spec, &epilogue, locked),
            PassKind::Stencil(stencil) => return self.stencil(stencil, &spec.interface, locked),
            PassKind::Combine if spec.interface.sum == F32 => {
                return self.combine::<f32>(spec, &epilogue, locked);
            }
            PassKind::Combine => return self.combine::<f64>(spec, &epilogue, locked),
        };
        let columns = n.clamp(1, widest);
        let tiling = Tiling::new([batch, m, n], [TASK / columns, columns]);
        let work = [batch, m, n, count.max(1)].into_iter().fold(1, usize::saturating_mul);
        let threads = if work < PARALLEL { 1 } else { self.threads.count };
        self.threads.run(tiling.len(), threads, |task, scratch| {
            let (origin, extents) = tiling.nth(task);
            let addends = Addends { matrix, origin, count, below: m };
            // SAFETY: the tiling's windows do not overlap, and each is one task's.
            unsafe { epilogue.finish(addends, origin, extents, &mut scratch.registers) }
        })
    }

    fn combine<T>(&self, spec: &Pass, epilogue: &Epilogue, locked: &Locked) -> Result<()>
    where
        T: Pod + AddAssign + Mul<Output = T>,
    {
        use Word::*;
        let words = &locked.dispatch.params.words;
        let [batch, m, n, terms, first, own] =
            words.get([Batches, M, N, Slices, FirstRow, OwnRows]);
        let [indices, weights] = [Named::Indices, Named::Values]
            .map(|name| Epilogue::named(self.simd, name, &spec.interface, locked));
        let (table, tiling) = (locked.matrix(Role::A), Tiling::new([batch, m, n], [1, TASK]));
        let threads = if batch.saturating_mul(m * n) < PARALLEL { 1 } else { self.threads.count };
        self.threads.run(tiling.len(), threads, |task, Scratch { sums, panels, registers }| {
            let (origin @ [batch, row, column], extents @ [_, columns]) = tiling.nth(task);
            let ([named, factors, line], at) = (panels, [batch, row, 0]);
            // SAFETY: neither saves anything.
            let (named, factors) = unsafe {
                (
                    indices.evaluate::<u32>(at, [1, terms], named, registers)?,
                    weights.evaluate::<T>(at, [1, terms], factors, registers)?,
                )
            };
            let (sums, line) = (sums.room::<T>(columns)?, line.room::<T>(columns)?);
            sums.fill(T::zeroed());
            for (&mut index, &mut weight) in named.iter_mut().zip(factors) {
                let Some(row) = (index as usize).checked_sub(first).filter(|&row| row < own) else {
                    continue;
                };
                table.window([batch, row, column], extents).load(self.simd, line, 0);
                sums.iter_mut().zip(&*line).for_each(|(sum, &value)| *sum += weight * value);
            }
            let matrix = Matrix::of(sums, spec.interface.sum, extents, 0);
            let addends = Addends { matrix, origin: [0; 3], count: 1, below: 0 };
            // SAFETY: the tiling's windows do not overlap, and each is one task's.
            unsafe { epilogue.finish(addends, origin, extents, registers) }
        })
    }

    /// A gather or a scatter, row by row.
    fn indexed(&self, spec: &Pass, epilogue: &Epilogue, locked: &Locked) -> Result<()> {
        use Word::*;
        let words = &locked.dispatch.params.words;
        let [batch, m, n, first, own, all] = words.get([Batches, M, N, FirstRow, OwnRows, AllRows]);
        let (matrix, gathers) = (locked.matrix(Role::A), spec.kind == PassKind::Gather);
        let indices = Epilogue::named(self.simd, Named::Indices, &spec.interface, locked);
        let weights = spec.weights.map(|encoding| Weights::new(encoding, matrix, words));
        // Any two rows of a scatter may go to one place, so one task has them all.
        let columns = n.min(if gathers { TASK } else { SCATTERED });
        let tiling =
            Tiling::new([batch, m, n], [if gathers { TASK / columns } else { m }, columns]);
        let threads = if batch.saturating_mul(m * n) < PARALLEL { 1 } else { self.threads.count };
        self.threads.run(tiling.len(), threads, |task, Scratch { sums, panels, registers }| {
            let (([batch, top, column], [rows, columns]), [decoded, spare, _]) =
                (tiling.nth(task), panels);
            // SAFETY: it saves nothing.
            let named =
                unsafe { indices.evaluate::<u32>([batch, top, 0], [rows, 1], sums, registers) }?;
            for (row, &mut index) in (top..).zip(named) {
                let in_table = (index as usize).checked_sub(first).filter(|&row| row < own);
                let (from, to, count) = match in_table {
                    // The first part of the table answers for the indices that no part has.
                    None if first > 0 || (index as usize) < all => continue,
                    _ if !gathers => (row, in_table, 1),
                    Some(in_table) => (in_table, Some(row), 1),
                    None => (0, Some(row), 0),
                };
                let mut addends =
                    Addends { matrix, origin: [batch, from, column], count, below: 0 };
                if let Some(weights) = weights.filter(|_| count > 0) {
                    let values = decoded.room(columns.next_multiple_of(RUN))?;
                    weights.window(addends.origin, 1).decode(self.simd, columns, values, 0);
                    (addends.matrix, addends.origin) =
                        (Matrix::of::<f32>(values, F32, [1, columns], 0), [0; 3]);
                }
                // SAFETY: no other task has these columns of this row of D.
                unsafe {
                    epilogue.finish_row(
                        addends,
                        [batch, row, column],
                        (to, columns),
                        [spare, registers],
                    )
                }?;
            }
            Ok(())
        })
    }
}
