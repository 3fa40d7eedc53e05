//! The kernels that go into a folder beside those of an operator on rows, so that any length can run.

use super::reserve::generals;
use crate::{
    base::{error::Result, layout::Layout, operand::Operand},
    codegen::epilogue::Epilogue,
    ops::{
        Schedule,
        rows::{Folded, Normalizing, Unfolded},
    },
    runtime::Runtime,
};

impl Runtime {
    pub fn reserve_for_fold(&self, from: &Unfolded, to: &Folded) -> Result<()> {
        self.reserve_for_lengths(|length| {
            let (values, indices) = (resized(&from.values, length), from.indices.clone());
            let (from, mut schedule) =
                (Unfolded { extents: [1, 1, length], values, indices }, Schedule::default());
            schedule
                .fold(&from, &to.band([0; 2], [1; 2]), 0, self.backend().caps())
                .map(|()| schedule)
        })
    }

    pub fn reserve_for_norm(&self, rows: &Normalizing) -> Result<()> {
        self.reserve_for_lengths(|length| {
            let [values, epilogue] = [&rows.values, &rows.epilogue].map(|x| resized(x, length));
            let rows = Normalizing { values, epilogue, d: one_row(rows.d, length), ..rows.clone() };
            Schedule::normalize(&rows, self.backend().caps())
        })
    }

    /// Blocks and passes change only at powers of two.
    fn reserve_for_lengths(&self, schedule: impl Fn(usize) -> Result<Schedule>) -> Result<()> {
        for power in (12..31).filter(|_| self.keeps_reserve()) {
            self.programs_of(&generals(&schedule(1 << power)?.specs))?;
        }
        Ok(())
    }
}

fn one_row(operand: Operand, length: usize) -> Operand {
    Operand { layout: Layout::row_major([length]), ..operand }
}

fn resized(formula: &Epilogue, length: usize) -> Epilogue {
    formula.map_inputs(|input| one_row(input, length))
}
