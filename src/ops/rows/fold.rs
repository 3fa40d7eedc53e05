//! The steps of a reduction or a top-k. Each pass leaves a few results for each segment, and the
//! rows of those are reduced in turn, until one segment is left.

use super::{
    Fold, RowKind,
    teams::{Teams, bands, parts},
};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{COLUMN, Layout},
        numeric::ElementType::{self, F32, I32},
        operand::{Operand, Slot},
    },
    codegen::{
        epilogue::{Epilogue, Input, Term, Terms},
        interface::{Access, Named, Role},
    },
    ops::Schedule,
    schedule::Tensors,
};

/// From this many rows, a source that lies across them is read with a thread for each.
const MANY_ROWS: usize = 32;

/// Rows that are to be reduced.
#[derive(Clone)]
pub(crate) struct Unfolded {
    pub extents: [usize; 3],
    pub values: Epilogue,
    pub indices: Epilogue,
}

/// What becomes of them: `ranks` results for each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Folded {
    pub fold: Fold,
    pub ranks: usize,
    /// Those that are not wanted go to a workspace.
    pub values: Option<Operand>,
    pub indices: Option<Operand>,
    /// On the way to `values`.
    pub epilogue: Epilogue,
}

/// The results for each segment, in two workspaces.
#[derive(Clone, Copy)]
pub(crate) struct Partials {
    pub values: Operand,
    /// If the fold [has any](Fold::has_indices).
    pub indices: Option<Operand>,
}

impl Unfolded {
    /// Each value's index is its column.
    pub fn new(extents: [usize; 3], values: Epilogue) -> Result<Self> {
        Ok(Self { extents, values, indices: Self::columns()? })
    }

    /// The elements of `rows`, as floats.
    pub fn floats(rows: Operand) -> Result<Self> {
        let terms = Terms { expression: vec![Term::Tensor(rows)], ..Terms::default() };
        Self::new(rows.layout.extents, Epilogue::source(&terms, F32, true)?)
    }

    pub fn columns() -> Result<Epilogue> {
        Epilogue::of_term(Term::Position(COLUMN), I32)
    }

    fn window(&self, [origin, extents]: [[usize; 3]; 2]) -> Self {
        let [values, indices] = [&self.values, &self.indices].map(|x| x.window(origin, extents));
        Self { extents, values, indices }
    }
}

impl Folded {
    pub fn operands(&self) -> impl Iterator<Item = Operand> + Clone {
        self.values.into_iter().chain(self.indices).chain(self.epilogue.operands())
    }

    /// For the rows from `[batch, row]` on, with at most these extents.
    pub fn band(&self, [first, row]: [usize; 2], [batch, m]: [usize; 2]) -> Self {
        let (origin, extents) = ([first, row, 0], [batch, m, self.ranks]);
        let [values, indices] =
            [self.values, self.indices].map(|x| x.map(|x| x.window(origin, extents)));
        Self { values, indices, epilogue: self.epilogue.window(origin, extents), ..*self }
    }
}

impl Partials {
    /// Its columns from `first` on, as the result of one more pass.
    pub fn from(&self, first: usize, count: usize, like: &Folded) -> Folded {
        let part = |all: Operand| all.window([0, 0, first], [usize::MAX, usize::MAX, count]);
        let (values, indices) = (Some(part(self.values)), self.indices.map(part));
        Folded { values, indices, epilogue: Epilogue::identity(self.values.ty), ..*like }
    }

    pub fn unfolded(&self) -> Result<Unfolded> {
        let load = |operand: Operand| Epilogue::of_term(Term::Tensor(operand), operand.ty);
        let mut rows = Unfolded::new(self.values.layout.extents, load(self.values)?)?;
        rows.indices = self.indices.map_or(Ok(rows.indices), load)?;
        Ok(rows)
    }
}

impl Schedule {
    /// Uses the workspaces from number `spare` on.
    pub fn fold(&mut self, from: &Unfolded, to: &Folded, spare: usize, caps: &Caps) -> Result<()> {
        let whole @ [batch, m, n] = from.extents;
        if [batch, m, to.ranks].contains(&0) {
            return Ok(());
        }
        let is_across = to.ranks == 1
            && m >= MANY_ROWS
            && from.values.operands().any(|operand| operand.layout.lies_across());
        let ty = from.values.result();
        let teams =
            if is_across { Teams::across(ty, caps) } else { Teams::new(ty, n, to.ranks, caps) };
        let operands = from.values.operands().chain(from.indices.operands()).chain(to.operands());
        let piece = teams.pieces(whole, operands, (ty, to.ranks), caps)?;

        for band @ [[first, row, _], [batch, m, _]] in bands(whole, piece) {
            let (to, parts) = (to.band([first, row], [batch, m]), parts(band, piece[2]));
            let width = |[_, [_, _, n]]: [[usize; 3]; 2]| teams.segments(n) * to.ranks;
            let total = parts.clone().map(width).sum();
            let shape = ([batch, m, total], is_across);
            if total == to.ranks {
                self.fold_segments(teams, &from.window(band), &to, spare, caps);
                continue;
            }
            let (partials, mut done) = (self.partials(to.fold, ty, shape, spare), 0);
            for part in parts {
                let own = partials.from(done, width(part), &to);
                self.fold_segments(teams, &from.window(part), &own, spare, caps);
                done += width(part);
            }
            self.fold(&partials.unfolded()?, &to, spare + 2, caps)?;
        }
        Ok(())
    }

    /// In workspace `first` and the next, with contiguous columns if they lie `across`.
    pub fn partials(
        &mut self,
        fold: Fold,
        ty: ElementType,
        (extents, across): ([usize; 3], bool),
        first: usize,
    ) -> Partials {
        let mut workspace = |index, ty| {
            let orient = |operand: Operand| if across { operand.t() } else { operand };
            let like = Operand { slot: Slot::D, ty, layout: Layout::row_major(extents) };
            orient(self.workspace(index, orient(like)))
        };
        let values = workspace(first, ty);
        Partials { values, indices: fold.has_indices().then(|| workspace(first + 1, I32)) }
    }

    fn fold_segments(
        &mut self,
        teams: Teams,
        from: &Unfolded,
        to: &Folded,
        spare: usize,
        caps: &Caps,
    ) {
        let ([batch, m, n], ty) = (from.extents, from.values.result());
        let shape = ([batch, m, to.ranks], false);
        let mut unwanted = || self.partials(to.fold, ty, shape, spare);
        let d = to.values.unwrap_or_else(|| unwanted().values);
        let indices =
            to.indices.or_else(|| if to.fold.has_indices() { unwanted().indices } else { None });

        // Results leave one at a time.
        let mut tensors = Tensors::new(d, caps);
        tensors.vectors = None;
        tensors.push_output(&to.epilogue);
        if let Some(indices) = indices {
            tensors.push(Role::Indices, Input { written: true, ..indices.into() }, Access::Strided);
        }
        tensors.vectors = Some(teams.block.run as usize);
        tensors.push_source(Named::Values, &from.values);
        tensors.push_source(Named::Indices, &from.indices);
        let extents = [batch, m, n, to.ranks];
        self.push_rows((RowKind::Fold(to.fold), teams), extents, (tensors, &to.epilogue), caps);
    }
}
