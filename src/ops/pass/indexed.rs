//! The steps of a gather or a scatter: a copy between some rows and those of a table that they name.

use super::{Pass, PassKind};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{COLUMN, Layout, ROW},
        numeric::{ElementType::I32, Rounding},
        operand::Operand,
        quantized::{Packing, SUPER_BLOCK},
    },
    codegen::{
        epilogue::{Epilogue, Term},
        interface::{Access, Named, Role, Word},
    },
    ops::Schedule,
    schedule::{Tensors, chunk},
};

/// All have the same batch, and `table` and `rows` the same columns.
pub(crate) struct Indexed {
    /// Whether rows come from the table, or go there.
    pub gathers: bool,
    pub table: Operand,
    /// If a gather's table is of quantised weights, its rows are as they are stored.
    pub weights: Option<Packing>,
    pub rows: Operand,
    /// It gives a column, with an element for each of `rows`.
    pub indices: Term,
    /// Its tensors and positions are those of `rows`.
    pub epilogue: Epilogue,
}

/// Among `[batch, rows, columns, the table's rows]`, the axes of the table and those of the others.
const TABLE: [usize; 3] = [0, 3, 2];
const OTHERS: [usize; 3] = [0, 1, 2];

impl Indexed {
    /// The part of the table at `origin` with at most these extents.
    fn table(&self, origin: [usize; 4], extents: [usize; 4]) -> Operand {
        let [mut origin, mut extents] = [origin, extents].map(|of| TABLE.map(|axis| of[axis]));
        if self.weights.is_some() {
            (origin[COLUMN], extents[COLUMN]) = (0, usize::MAX);
        }
        self.table.window(origin, extents)
    }
}

impl Schedule {
    pub fn indexed(job: &Indexed, caps: &Caps) -> Result<Self> {
        let (mut schedule, [batch, m, n]) = (Self::default(), job.rows.layout.extents);
        let whole = [batch, m, n, job.table.layout.extents[ROW]];
        let is_idle = !job.gathers && job.epilogue.formula.saves.is_empty();
        if job.rows.layout.is_empty() || (is_idle && job.table.layout.is_empty()) {
            return Ok(schedule);
        }
        let indices = Epilogue::of_term(job.indices, I32)?;
        let piece = pieces(job, &indices, whole, caps)?;
        for origin in chunk::origins(whole, piece) {
            let [at, extents] = [origin, piece].map(|of| OTHERS.map(|axis| of[axis]));
            let (rows, table) = (job.rows.window(at, extents), job.table(origin, piece));
            let epilogue = job.epilogue.window(at, extents);
            let packing = job.weights.map(|packing| packing.skipping(at[COLUMN]));

            let (kind, from, to) = match job.gathers {
                true => (PassKind::Gather, table, rows),
                false => (PassKind::Scatter, rows, table),
            };
            let mut tensors = Tensors::new(to, caps);
            match packing {
                Some(_) => tensors.push(Role::A, from.into(), Access::Vector),
                None => tensors.push_runs(Role::A, from.into()),
            }
            tensors.push_output(&epilogue);
            tensors.push_source(Named::Indices, &indices.window([at[0], at[1], 0], extents));
            let names = packing.map_or(Word::OF_TABLES, |_| Word::OF_TABLES_OF_WEIGHTS);
            let weights = packing.map(|packing| packing.encoding);
            let pass = Pass { kind, weights, interface: tensors.interface(names, &epilogue) };
            let mut words = vec![
                (Word::K, rows.layout.extents[2]),
                (Word::Slices, 1),
                (Word::FirstRow, origin[3]),
                (Word::OwnRows, table.layout.extents[ROW]),
                (Word::AllRows, whole[3]),
            ];
            words.extend(packing.into_iter().flat_map(Word::of_packing));
            schedule.dispatch_pass(pass, tensors, rows.layout.extents, &words, caps);
        }
        Ok(schedule)
    }

    /// `to[.., j] = from[.., order[j]]` if it `gathers`, and else `to[.., order[j]] = from[.., j]`.
    /// Neither is interleaved.
    pub fn reorder_columns(
        &mut self,
        [from, to]: [Operand; 2],
        order: Operand,
        gathers: bool,
        caps: &Caps,
    ) -> Result<()> {
        // A GPU's threads take a column each, so that they read and write within one row.
        let as_rows = |x: Operand| {
            let Layout { extents: [_, m, n], strides: [_, row, column], offset, .. } = x.layout;
            let layout = Layout::strided([m, n, 1], [row, column, 0]).with_offset(offset);
            if caps.compiles() { Operand { layout, ..x } } else { x.t() }
        };
        for (from, to) in from.matrices().map(as_rows).zip(to.matrices().map(as_rows)) {
            let (table, rows) = if gathers { (from, to) } else { (to, from) };
            let indices = Term::Tensor(order.t().broadcast(rows.layout.shape().with_columns(1))?);
            let epilogue = Epilogue::converting(from.ty, to.ty, Rounding::NearestEven);
            let job = Indexed { gathers, table, weights: None, rows, indices, epilogue };
            self.append(Self::indexed(&job, caps)?);
        }
        Ok(())
    }
}

/// The extents of pieces that each fit one dispatch.
fn pieces(job: &Indexed, indices: &Epilogue, whole: [usize; 4], caps: &Caps) -> Result<[usize; 4]> {
    let others = [job.rows].into_iter().chain(indices.operands()).chain(job.epilogue.operands());
    let too_long = |extents @ [batch, m, n, _]: [usize; 4]| {
        let table = job.table([0; 4], extents).layout.extents;
        let in_table = chunk::overflowing_axis(job.table, table, caps)
            .map(|axis| TABLE[if job.weights.is_some() { axis.min(ROW) } else { axis }]);
        let in_others =
            others.clone().find_map(|x| chunk::overflowing_axis(x, [batch, m, n], caps));
        in_others.or(in_table).or(chunk::too_long_for_a_pass([batch, m, n], caps))
    };
    let unit = job.weights.map_or(128, |_| SUPER_BLOCK);
    let piece =
        chunk::halve(others.clone().chain([job.table]), whole, whole, [1, 128, unit, 1], too_long)?;
    job.weights.map_or(Ok(()), |_| chunk::check_cut_of_weights(whole[2], piece[2], unit))?;
    Ok(piece)
}
