//! A product whose rows are reduced.
//!
//! A tiled kernel or Hopper's folds each tile's rows as they leave its registers. Any other stores a
//! piece of D in a workspace, which is then folded. Either way the results for a band of rows gather
//! in a workspace, and are reduced in turn.

use super::{
    Kernel, Multiply, Problem,
    recipe::Style,
    schedule::{FURTHER, SPARE},
};
use crate::{
    base::{caps::Caps, error::Result, layout::Layout, operand::Operand},
    codegen::{
        epilogue::{Epilogue, Input, Term},
        interface::{Access, Named, Role},
        tile::Major,
    },
    ops::{
        Schedule,
        rows::{Fold, Folded, Partials, Unfolded},
    },
    schedule::Tensors,
};

/// The workspaces: a piece of D, and two for the partial results.
const UNREDUCED: usize = SPARE;
const PARTIALS: usize = SPARE + 1;

/// How many columns `kernel` folds into one result, if it can do that for `problem`.
pub(super) fn fold_width(problem: &Problem, kernel: Kernel, caps: &Caps) -> Option<usize> {
    let (to, factors) = (problem.reduction.as_ref()?, problem.factors());
    let width = match kernel.family.recipe().style(factors.uniform()) {
        _ if !caps.compiles() || problem.sums_per_element() > 1 => return None,
        Style::Tiled => kernel.block[1],
        Style::Persistent => kernel.warp[1],
        Style::Streaming => return None,
    };
    let [k, mn] = [Major::K, Major::Mn];
    let fits = [[k, k], [k, mn], [mn, k], [mn, mn]].into_iter().all(|majors| {
        let plain = Multiply::plain(kernel, factors, majors, problem.d.ty);
        Multiply { fold: Some(to.fold), ..plain }.maps(caps).is_ok()
    });
    // A, B, D and the sums of earlier pieces of K.
    let bound = 4 + usize::from(to.fold.has_indices()) + problem.epilogue.inputs.len();
    (fits && bound <= caps.bindings as usize).then_some(width as usize)
}

/// The reduction of one piece.
pub(super) struct Reducing {
    /// For the piece's band of rows.
    to: Folded,
    /// Where the band's partial results gather, unless this piece is all of it.
    partials: Option<Partials>,
    /// Where the piece's own go.
    own: Folded,
    /// The piece of D, if it is stored.
    stored: Option<Operand>,
    /// Its first column, and whether it is the band's last.
    first: usize,
    is_last: bool,
}

/// What a kernel that folds has in place of D.
pub(super) struct InKernel {
    pub fold: Fold,
    pub values: Operand,
    indices: Option<Operand>,
    columns: Epilogue,
}

impl Reducing {
    /// Gives `piece` a D, if it needs one. It lies at `origin` in `whole`, which is cut into pieces of
    /// these `extents`.
    pub fn new(
        schedule: &mut Schedule,
        to: &Folded,
        piece: &mut Problem,
        [whole, origin, extents]: [[usize; 4]; 3],
        fold_width: Option<usize>,
    ) -> Self {
        let ([batch, m, n], first) = (piece.d.layout.extents, origin[2]);
        let results =
            |columns: usize| fold_width.map_or(usize::from(columns > 0), |x| columns.div_ceil(x));
        let before = |column: usize| {
            column / extents[2] * results(extents[2]) + results(column % extents[2])
        };
        let to = to.band([origin[0], origin[1]], [batch, m]);
        let partials = (fold_width.is_some() || n < whole[2]).then(|| {
            schedule.partials(to.fold, piece.d.ty, ([batch, m, before(whole[2])], false), PARTIALS)
        });
        let own = partials.map_or(to.clone(), |all| all.from(before(first), results(n), &to));
        let stored = fold_width.is_none().then(|| schedule.workspace(UNREDUCED, piece.d));
        piece.d = stored.unwrap_or(piece.d);
        Self { to, partials, own, stored, first, is_last: first + n == whole[2] }
    }

    pub fn in_kernel(&self) -> Option<Result<InKernel>> {
        let Folded { fold, values, indices, .. } = self.own;
        let values = values.filter(|_| self.stored.is_none())?;
        Some(self.columns().map(|columns| InKernel { fold, values, indices, columns }))
    }

    /// Adds what follows the piece's product.
    pub fn finish(self, schedule: &mut Schedule, caps: &Caps) -> Result<()> {
        if let Some(d) = self.stored {
            let values = Epilogue::of_term(Term::Tensor(d), d.ty)?;
            let from = Unfolded { extents: d.layout.extents, values, indices: self.columns()? };
            schedule.fold(&from, &self.own, FURTHER, caps)?;
        }
        match self.partials.filter(|_| self.is_last) {
            Some(partials) => schedule.fold(&partials.unfolded()?, &self.to, FURTHER, caps),
            None => Ok(()),
        }
    }

    /// The column of the whole D that each of the piece's is.
    fn columns(&self) -> Result<Epilogue> {
        Ok(Unfolded::columns()?.window([0, 0, self.first], [0; 3]))
    }
}

impl InKernel {
    /// As [`Tensors::push_output`]. Results leave one at a time.
    pub fn push(&self, tensors: &mut Tensors, epilogue: &Epilogue) {
        tensors.push(Role::D, self.values.into(), Access::Strided);
        tensors.push_formula(epilogue);
        if let Some(indices) = self.indices {
            tensors.push(Role::Indices, Input { written: true, ..indices.into() }, Access::Strided);
        }
        tensors.push_source(Named::Indices, &self.columns);
    }
}

impl Schedule {
    /// The product that stores all of D for its reduction, if no piece can be reduced by itself.
    pub(super) fn store_unreduced(&mut self, problem: &Problem) -> Option<Problem> {
        let mut stored = Problem { reduction: None, ..problem.clone() };
        problem
            .reduction
            .as_ref()
            .filter(|_| problem.reduces_columns || stored.irregular.groups.is_some())?;
        stored.d = self.shared_workspace(UNREDUCED, problem.d);
        if let Some(groups) = &mut stored.irregular.groups {
            let layout = Layout::row_major([1, problem.extents()[1], problem.extents()[2]]);
            groups.cleared = Some(self.workspace(UNREDUCED, Operand { layout, ..problem.d }));
        }
        Some(stored)
    }

    /// For an empty D, whose rows may still be there to sum.
    pub(super) fn reduce_nothing(&mut self, problem: &Problem, caps: &Caps) -> Result<()> {
        let Some(to) = &problem.reduction else { return Ok(()) };
        let d = self.workspace(UNREDUCED, problem.d);
        self.reduce_stored(d, to, caps)
    }

    pub(super) fn reduce_stored(&mut self, d: Operand, to: &Folded, caps: &Caps) -> Result<()> {
        let values = Epilogue::of_term(Term::Tensor(d), d.ty)?;
        self.fold(&Unfolded::new(d.layout.extents, values)?, to, FURTHER, caps)
    }
}
