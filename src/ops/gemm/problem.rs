//! A product that has been checked once, so that nothing below has to.

use std::fmt;

use crate::{
    base::{
        error::{Result, ensure, error},
        numeric::ElementType::{self, CF32, CF64, F16, F32, F64, I16, I32},
        operand::Operand,
    },
    codegen::epilogue::{Epilogue, Terms},
    ops::rows::Folded,
    schedule::chunk::MAX_EXTENT,
};

/// How much accuracy a product may give up for speed. This is a permission: a kernel that has no
/// faster arithmetic computes at full precision. One that is not for the factors' type is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Exact factors; 16-bit floats are summed in `f32`.
    #[default]
    Full,
    /// `f32` and `cf32` factors may be rounded to TF32's 11 significant bits.
    Tf32,
    /// `f16` products may be summed in `f16`.
    F16Accumulation,
}

/// The types of A and B and the precision asked for: what decides which families can serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Factors {
    pub a: ElementType,
    pub b: ElementType,
    pub precision: Precision,
}

impl Factors {
    pub fn new(a: ElementType, b: ElementType, precision: Precision) -> Result<Self> {
        ensure!(
            a == b || (a.is_float() == b.is_float() && a.bits() == b.bits() && a.bits() <= 8),
            InvalidProblem,
            "A is {a} but B is {b}: convert one, as only integers of one width, or 8-bit floats, \
             can be mixed"
        );
        let is_factor = !matches!(a, I16 | I32);
        ensure!(is_factor, NotSupported, "{a} matrices cannot be multiplied: convert them to f64");
        let needed = match precision {
            Precision::Full => a.real(),
            Precision::Tf32 => F32,
            Precision::F16Accumulation => F16,
        };
        let allowed = a.real() == needed;
        ensure!(allowed, InvalidProblem, "{precision:?} is for {needed}, but A and B are {a}");
        Ok(Self { a, b, precision })
    }

    /// Every valid combination of real types.
    pub fn all() -> impl Iterator<Item = Self> {
        let precisions = [Precision::Full, Precision::Tf32, Precision::F16Accumulation];
        let pairs = ElementType::ALL.into_iter().flat_map(|a| ElementType::ALL.map(|b| (a, b)));
        let pairs = pairs.filter(|(a, _)| !a.is_complex());
        pairs.flat_map(move |(a, b)| precisions.map(|p| Self::new(a, b, p))).flatten()
    }

    /// The types of their real and imaginary parts.
    pub fn real(self) -> Self {
        Self { a: self.a.real(), b: self.b.real(), ..self }
    }

    /// [`real`](Self::real), with 8-bit floats as `f16`, which holds them exactly.
    pub fn without_fp8(self) -> Self {
        if self.a.is_fp8() { Self { a: F16, b: F16, ..self } } else { self.real() }
    }

    /// The type in which the epilogue receives the sum.
    pub fn accumulator(self) -> ElementType {
        self.a.widened()
    }
}

impl fmt::Display for Factors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.precision {
            Precision::Tf32 if self.a.is_complex() => f.write_str("complex tf32"),
            Precision::Tf32 => f.write_str("tf32"),
            Precision::F16Accumulation => f.write_str("f16 summed in f16"),
            Precision::Full if self.a == self.b => write!(f, "{}", self.a),
            Precision::Full => write!(f, "{} by {}", self.a, self.b),
        }
    }
}

/// `D = epilogue(A·B)`. Every operand has D's batch extent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Problem {
    /// M × K.
    pub a: Operand,
    /// N × K: B transposed, so that both factors are handled alike.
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
        Ok(Self {
            a: a.broadcast(d_shape.with_matrix([m, k]))?,
            b: b.broadcast(d_shape.with_matrix([k, b_columns]))?.t(),
            d: d.flattened(),
            epilogue: Epilogue::new(sum, d.ty, &terms)?,
            precision,
            conjugates: [false; 2],
            gated,
            reduction: None,
        })
    }

    pub fn factors(&self) -> Factors {
        Factors { a: self.a.ty, b: self.b.ty, precision: self.precision }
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
        let d = self.reduction.is_none().then_some(self.d);
        let outputs = d.into_iter().chain(self.reduction.iter().flat_map(Folded::operands));
        [self.a, self.b].into_iter().chain(outputs).chain(self.epilogue.operands())
    }

    /// How many sums make an element of D.
    pub fn sums_per_element(&self) -> usize {
        if self.gated { 2 } else { self.a.ty.parts() }
    }

    /// Whether it may be [transposed](Self::transposed). Gates and reductions work along rows.
    pub fn can_turn(&self) -> bool {
        !self.gated && self.reduction.is_none()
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
        Self { a: self.b, b: self.a, d: self.d.t(), epilogue, conjugates, reduction: None, ..*self }
    }

    /// The part at `origin` with at most these extents, both `[batch, m, n, k]`, with no reduction.
    pub fn window(&self, origin: [usize; 4], extents: [usize; 4]) -> Self {
        let cut =
            |operand: Operand, x| operand.window(self.share(x, origin), self.share(x, extents));
        Self {
            a: cut(self.a, 0),
            b: cut(self.b, 1),
            d: cut(self.d, 2),
            epilogue: self.epilogue.window(self.share(2, origin), self.share(2, extents)),
            reduction: None,
            ..*self
        }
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
