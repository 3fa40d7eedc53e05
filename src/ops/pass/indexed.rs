//! The steps of a gather or a scatter: a copy between some rows and those of a table that they name.

use super::{Pass, PassKind};
use crate::{
    base::{caps::Caps, error::Result, layout::ROW, numeric::ElementType::I32, operand::Operand},
    codegen::{
        epilogue::{Epilogue, Term},
        interface::{Named, Role, Word},
    },
    ops::Schedule,
    schedule::{Tensors, chunk},
};

/// All have the same batch, and `table` and `rows` the same columns.
pub(crate) struct Indexed {
    /// Whether rows come from the table, or go there.
    pub gathers: bool,
    pub table: Operand,
    pub rows: Operand,
    /// A column, with an element for each of `rows`.
    pub indices: Operand,
    /// Only a gather's has tensors or positions.
    pub epilogue: Epilogue,
}

/// Among `[batch, rows, columns, the table's rows]`, the axes of the table and those of the others.
const TABLE: [usize; 3] = [0, 3, 2];
const OTHERS: [usize; 3] = [0, 1, 2];

impl Schedule {
    pub fn indexed(job: &Indexed, caps: &Caps) -> Result<Self> {
        let (mut schedule, [batch, m, n]) = (Self::default(), job.rows.layout.extents);
        let whole = [batch, m, n, job.table.layout.extents[ROW]];
        if job.rows.layout.is_empty() || (!job.gathers && job.table.layout.is_empty()) {
            return Ok(schedule);
        }
        let piece = pieces(job, whole, caps)?;
        for origin in chunk::origins(whole, piece) {
            let window = |axes: [usize; 3]| [origin, piece].map(|of| axes.map(|axis| of[axis]));
            let ([at, extents], [table_at, table_extents]) = (window(OTHERS), window(TABLE));
            let (rows, table) =
                (job.rows.window(at, extents), job.table.window(table_at, table_extents));
            let indices = job.indices.window([at[0], at[1], 0], extents);
            let epilogue = job.epilogue.window(at, extents);

            let (kind, from, to) = match job.gathers {
                true => (PassKind::Gather, table, rows),
                false => (PassKind::Scatter, rows, table),
            };
            let mut tensors = Tensors::new(to, caps);
            tensors.push_runs(Role::A, from.into());
            tensors.push_output(&epilogue);
            tensors.push_source(Named::Indices, &Epilogue::of_term(Term::Tensor(indices), I32)?);
            let pass = Pass { kind, interface: tensors.interface(Word::OF_TABLES, &epilogue) };
            let words = [
                (Word::K, rows.layout.extents[2]),
                (Word::Slices, 1),
                (Word::FirstRow, origin[3]),
                (Word::OwnRows, table.layout.extents[ROW]),
                (Word::AllRows, whole[3]),
            ];
            schedule.dispatch_pass(pass, tensors, rows.layout.extents, &words, caps);
        }
        Ok(schedule)
    }
}

/// The extents of pieces that each fit one dispatch.
fn pieces(job: &Indexed, whole: [usize; 4], caps: &Caps) -> Result<[usize; 4]> {
    let others = [job.rows, job.indices].into_iter().chain(job.epilogue.operands());
    let operands = others.map(|operand| (operand, OTHERS)).chain([(job.table, TABLE)]);
    let too_long = |extents @ [batch, m, n, _]: [usize; 4]| {
        let overflows = |(operand, axes): (Operand, [usize; 3])| {
            chunk::overflowing_axis(operand, axes.map(|axis| extents[axis]), caps).map(|x| axes[x])
        };
        operands.clone().find_map(overflows).or(chunk::too_long_for_a_pass([batch, m, n], caps))
    };
    chunk::halve(operands.clone().map(|x| x.0), whole, whole, [1, 128, 128, 1], too_long)
}
