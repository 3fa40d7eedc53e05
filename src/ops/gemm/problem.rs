//! A product that has been checked once, so that nothing below has to.

use super::{Factors, Irregular, Precision, Weights};
use crate::{
    base::{
        error::{Result, ensure, error},
        layout::COLUMN,
        numeric::ElementType::{self, CF32, CF64, F32, F64},
        operand::Operand,
    },
    codegen::epilogue::{Epilogue, Terms},
    ops::rows::Folded,
    schedule::{chunk::MAX_EXTENT, im2col::Im2col},
};

/// `D = epilogue(A·B)`. Every operand has D's batch extent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Problem {
    /// M × K.
    pub a: Operand,
    /// N × K: B transposed, so that both factors are handled alike. If it holds `weights`, its rows
    /// are as they are stored, and are never cut.
    pub b: Operand,
    /// M × N.
    pub d: Operand,
    pub epilogue: Epilogue,
    pub precision: Precision,
    /// Whether A and B are each conjugated, if they are complex.
    pub conjugates: [bool; 2],
    /// Whether B has 2N rows, and each element of D comes from two adjacent sums.
    pub gated: bool,
    /// What becomes of each row of D, which then has no memory.
    pub reduction: Option<Folded>,
    /// Whether that is of its columns instead, as it is if the product cannot [turn](Self::can_turn).
    pub reduces_columns: bool,
    pub weights: Option<Weights>,
    pub irregular: Irregular,
    /// With this, `a` is a stand-in that has only its type and its extents.
    pub im2col: Option<Im2col>,
    pub is_batch_invariant: bool,
}

impl Problem {
    /// Checks `d = terms(a·b)`, for a K × N `b` and operands that each fit their storage.
    pub fn new([a, b, d]: [Operand; 3], mut terms: Terms, precision: Precision) -> Result<Self> {
        let factors = Factors::new(a.ty, b.ty, precision)?;
        let ([_, m, k], [_, b_rows, b_columns]) = (a.layout.extents, b.layout.extents);
        let (gated, n) = (terms.gated, b_columns / (1 + usize::from(terms.gated)));
        let sum = if gated { paired(factors, b_columns, &terms)? } else { factors.accumulator() };
        let [batch, d_rows, d_columns] = d.layout.extents;
        let [a_shape, b_shape, d_shape] = [a, b, d].map(|operand| operand.layout.shape());
        ensure!(
            k == b_rows,
            InvalidProblem,
            "A is {a_shape} but B is {b_shape}: the inner sizes differ{}",
            match (k == b_columns, m == b_rows, m == b_columns) {
                (true, ..) => " (transposing B would fit: see `t()`)",
                (_, true, _) => " (transposing A would fit: see `t()`)",
                (.., true) => " (transposing both, or swapping them, would fit: see `t()`)",
                _ => "",
            }
        );
        ensure!(
            (d_rows, d_columns) == (m, n),
            InvalidProblem,
            "A is {a_shape} and B is {b_shape}, so D's matrices must be {m}x{n}, but D is {d_shape}"
        );
        ensure!(
            d.layout.is_empty()
                || [batch, m, b_columns, k].iter().all(|&extent| extent <= MAX_EXTENT),
            NotSupported,
            "A is {a_shape} and D is {d_shape}, but no extent may exceed {MAX_EXTENT}: \
             multiply in slices"
        );
        d.check_output("D")?;
        terms.fit(d_shape)?;
        let a = a.broadcast(d_shape.with_matrix([m, k]))?;
        let b = b.broadcast(d_shape.with_matrix([k, b_columns]))?.t();
        let epilogue = Epilogue::new(sum, d.ty, &terms)?;
        Ok(Self { gated, ..Self::plain([a, b, d.flattened()], epilogue, precision) })
    }

    /// Of operands that are as its fields must be.
    pub fn plain([a, b, d]: [Operand; 3], epilogue: Epilogue, precision: Precision) -> Self {
        Self {
            a,
            b,
            d,
            epilogue,
            precision,
            conjugates: [false; 2],
            gated: false,
            reduction: None,
            reduces_columns: false,
            weights: None,
            irregular: Irregular::default(),
            im2col: None,
            is_batch_invariant: false,
        }
    }

    pub fn factors(&self) -> Factors {
        let weights = self.weights.map(|weights| weights.packing.encoding);
        let b = if weights.is_some() { self.a.ty } else { self.b.ty };
        let factors = Factors { a: self.a.ty, b, precision: self.precision, weights };
        let is_rewritable = weights.is_none() && self.im2col.is_none() && !b.is_complex();
        if is_rewritable { factors } else { factors.as_they_are() }
    }

    /// Whether it multiplies whole matrices as they are, and stores all of D.
    pub fn is_dense(&self) -> bool {
        self.weights.is_none()
            && self.im2col.is_none()
            && self.reduction.is_none()
            && !self.irregular.kind().is_any()
    }

    /// The tensor that holds A's elements, for which `a` may be a stand-in.
    pub fn table_of_a(&self) -> Option<Operand> {
        self.irregular.gather.map(|x| x.table).or(self.im2col.map(|x| x.table))
    }

    /// `[batch, m, n, k]`.
    pub fn extents(&self) -> [usize; 4] {
        let [batch, m, n] = self.d.layout.extents;
        [batch, m, n, self.a.layout.extents[2]]
    }

    /// A, B, D and the epilogue's inputs, in the order that kernels take them.
    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        let inputs = self.epilogue.inputs.iter().map(|input| input.operand);
        [self.a, self.b, self.d].into_iter().chain(inputs)
    }

    /// Those that are the caller's memory. The third is the first output.
    pub fn tensors(&self) -> impl Iterator<Item = Operand> {
        let (a, scatter) = (self.table_of_a().unwrap_or(self.a), self.irregular.scatter);
        let d = self.reduction.is_none().then_some(scatter.map_or(self.d, |scatter| scatter.table));
        let outputs = d.into_iter().chain(self.reduction.iter().flat_map(Folded::operands));
        let beside = self.weights.into_iter().flat_map(|x| x.order.into_iter().chain(x.a_scales));
        let beside = beside.chain(self.irregular.operands());
        [a, self.b].into_iter().chain(outputs).chain(self.epilogue.operands()).chain(beside)
    }

    /// How many sums make an element of D.
    pub fn sums_per_element(&self) -> usize {
        if self.gated { 2 } else { self.a.ty.parts() }
    }

    /// Whether it may be [transposed](Self::transposed). Gates and reductions work along rows, only
    /// rows are grouped, indexed or pixels, only B is ever decoded, and turning may reorder a sum.
    pub fn can_turn(&self) -> bool {
        !self.gated
            && !self.is_batch_invariant
            && self.reduction.is_none()
            && self.weights.is_none()
            && self.im2col.is_none()
            && self.irregular.operands().next().is_none()
    }

    /// The same product with D's rows contiguous, as kernels want, if it can turn.
    pub fn with_row_major_output(&self) -> Self {
        if self.d.layout.is_column_major() && self.can_turn() {
            self.transposed()
        } else {
            self.clone()
        }
    }

    /// Dᵀ = Bᵀ·Aᵀ.
    pub fn transposed(&self) -> Self {
        let epilogue = self.epilogue.t();
        let conjugates = [self.conjugates[1], self.conjugates[0]];
        let (d, irregular) = (self.d.t(), self.irregular.t());
        Self { a: self.b, b: self.a, d, epilogue, conjugates, reduction: None, irregular, ..*self }
    }

    /// The part at `origin` with at most these extents, both `[batch, m, n, k]`, with no reduction.
    pub fn window(&self, origin: [usize; 4], extents: [usize; 4]) -> Self {
        let gathers = self.irregular.gather.is_some();
        let cut = |operand: Operand, x| {
            let mut start = self.share(x, origin);
            start[COLUMN] *= usize::from(!self.is_encoded(x));
            operand.window(start, self.reach(x, extents))
        };
        Self {
            a: cut(self.a, 0),
            b: cut(self.b, 1),
            d: cut(self.d, 2),
            epilogue: self.epilogue.window(self.share(2, origin), self.share(2, extents)),
            reduction: None,
            weights: self.weights.map(|weights| weights.window(origin, extents, gathers)),
            irregular: self.irregular.window(origin, extents),
            im2col: self.im2col.map(|im2col| im2col.piece(origin, extents)),
            ..*self
        }
    }

    /// Whether the n-th of [`Self::operands`] holds quantised weights.
    pub fn is_encoded(&self, operand: usize) -> bool {
        operand == 1 && self.weights.is_some()
    }

    /// How much of that operand a piece of these extents needs.
    pub fn reach(&self, operand: usize, extents: [usize; 4]) -> [usize; 3] {
        let [batch, rows, columns] = self.share(operand, extents);
        [batch, rows, if self.is_encoded(operand) { usize::MAX } else { columns }]
    }

    /// What a `[batch, m, n, k]` is for the n-th of [`Self::operands`].
    pub fn share(&self, operand: usize, of: [usize; 4]) -> [usize; 3] {
        let [batch, rows, columns] = Self::axes(operand).map(|axis| of[axis]);
        [batch, if self.gated && operand == 1 { 2 * rows } else { rows }, columns]
    }

    /// Which of `[batch, m, n, k]` the axes of the n-th of [`Self::operands`] run along.
    pub fn axes(operand: usize) -> [usize; 3] {
        match operand {
            0 => [0, 1, 3],
            1 => [0, 2, 3],
            _ => [0, 1, 2],
        }
    }
}

/// The type of a gated product's pairs of sums. Kernels take them as they do a complex sum's parts.
fn paired(factors: Factors, columns: usize, terms: &Terms) -> Result<ElementType> {
    ensure!(
        columns.is_multiple_of(2),
        InvalidProblem,
        "B has {columns} columns, but a gated product takes them in pairs"
    );
    ensure!(terms.c.is_none(), NotSupported, "a gated product takes no C: add it in an epilogue");
    match factors.accumulator() {
        F32 => Ok(CF32),
        F64 => Ok(CF64),
        _ => Err(error!(NotSupported, "a gated product takes real floats, not {factors}")),
    }
}
