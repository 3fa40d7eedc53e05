//! The steps of a weighted sum of the rows of a table that indices name.

use super::{Pass, PassKind};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{COLUMN, ROW},
        numeric::ElementType::I32,
        operand::Operand,
    },
    codegen::{
        epilogue::{Epilogue, Function, Term, Terms},
        interface::{Named, Role, Word},
    },
    ops::Schedule,
    schedule::{Tensors, chunk},
};

/// All have the same batch. `indices` and `weights` have a row of terms for each of `rows`.
pub(crate) struct Combining {
    pub table: Operand,
    pub indices: Operand,
    pub weights: Operand,
    pub rows: Operand,
    pub epilogue: Epilogue,
}

impl Schedule {
    pub fn combine(job: &Combining, caps: &Caps) -> Result<Self> {
        let (mut schedule, [batch, m, n]) = (Self::default(), job.rows.layout.extents);
        if job.rows.layout.is_empty() {
            return Ok(schedule);
        }
        let (whole, ty) = ([batch, m, n, job.table.layout.extents[ROW]], job.epilogue.accumulator);
        let piece = job.pieces(whole, caps)?;
        for [batch, m, n, first] in chunk::origins(whole, piece) {
            let (origin, extents) = ([batch, m, n], [piece[0], piece[1], piece[2]]);
            let table = job.table.window([batch, first, n], [piece[0], piece[3], piece[2]]);
            let (mut rows, mut epilogue) =
                (job.rows.window(origin, extents), job.epilogue.window(origin, extents));
            if piece[3] < whole[3] {
                // The parts of a table add to the sums of those before them.
                let sums = schedule.workspace(0, Operand { ty, ..rows });
                if first + piece[3] < whole[3] {
                    (rows, epilogue) = (sums, Epilogue::identity(ty));
                }
                epilogue = if first > 0 { epilogue.continuing(sums) } else { epilogue };
            }
            let mut tensors = Tensors::new(rows, caps);
            tensors.vectors =
                Some(PassKind::Combine.run([table.ty, rows.ty.real()], caps) as usize);
            tensors.push_runs(Role::A, table.into());
            tensors.push_output(&epilogue);
            tensors.vectors = None;
            let [indices, weights] = [job.indices, job.weights]
                .map(|x| Term::Tensor(x.window([batch, m, 0], [piece[0], piece[1], usize::MAX])));
            tensors.push_source(Named::Indices, &Epilogue::of_term(indices, I32)?);
            let cast = Term::Apply(Function::Cast(ty), [0; 3]);
            let terms = Terms { expression: vec![weights, cast], ..Terms::default() };
            tensors.push_source(Named::Values, &Epilogue::source(&terms, ty, false)?);
            let interface = tensors.interface(Word::OF_TABLES, &epilogue);
            let words = [
                (Word::Slices, job.indices.layout.extents[COLUMN]),
                (Word::FirstRow, first),
                (Word::OwnRows, table.layout.extents[ROW]),
            ];
            let pass = Pass { kind: PassKind::Combine, weights: None, interface };
            schedule.dispatch_pass(pass, tensors, rows.layout.extents, &words, caps);
        }
        Ok(schedule)
    }
}

impl Combining {
    /// Those of `[batch, rows, columns, the table's rows]` that each fit one dispatch.
    fn pieces(&self, whole: [usize; 4], caps: &Caps) -> Result<[usize; 4]> {
        let (terms, ty) = ([self.indices, self.weights], self.epilogue.accumulator);
        let results = [self.rows].into_iter().chain(self.epilogue.operands());
        let too_long = |[batch, m, n, rows]: [usize; 4]| {
            let overflowing = |x, extents| chunk::overflowing_axis(x, extents, caps);
            let sums = chunk::padded(ty, [batch, m, n]).span();
            let longest = (0..3).max_by_key(|&axis| [batch, m, n][axis]);
            (results.clone().find_map(|x| overflowing(x, [batch, m, n])))
                .or(terms
                    .iter()
                    .find_map(|&x| overflowing(x, [batch, m, usize::MAX]))
                    .map(|x| x.min(ROW)))
                .or(overflowing(self.table, [batch, rows, n]).map(|axis| [0, 3, 2][axis]))
                .or(longest.filter(|_| rows < whole[3] && !chunk::fits_workspace(ty, sums, caps)))
                .or(chunk::too_long_for_a_pass([batch, m, n], caps))
        };
        let operands = results.clone().chain(terms).chain([self.table]);
        chunk::halve(operands, whole, whole, [1, 128, 128, 1], too_long)
    }
}
