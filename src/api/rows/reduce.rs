//! One value for each row.

use super::{chosen, results};
use crate::{
    api::{
        expr::{Expr, acc},
        job::{Job, epilogue, verbs},
    },
    base::{
        error::{Result, ensure},
        layout::Shape,
        operand::Slot,
    },
    codegen::epilogue::Epilogue,
    ops::{
        Schedule,
        rows::{Fold, Folded, Unfolded},
    },
};

/// What a row is reduced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// In a fixed order. Integers are added as wrapping `i32`.
    Sum,
    /// The sum as a float, over the row's length.
    Mean,
    /// The greatest element, or NaN if there is one. Its index is that of the first such.
    Max,
    /// The least, likewise.
    Min,
}

impl Reduction {
    /// Fails if rows of `shape` have no such value, or no index where one is wanted.
    pub(crate) fn fold(self, shape: Shape, has_indices: bool) -> Result<Fold> {
        let is_sum = matches!(self, Self::Sum | Self::Mean);
        ensure!(!(is_sum && has_indices), InvalidProblem, "a {self:?} has no index");
        let is_empty = shape.count() == 0 && shape.with_columns(1).count() > 0;
        ensure!(
            is_sum || !is_empty,
            InvalidProblem,
            "the rows of a {shape} input have no {self:?}"
        );
        Ok(if is_sum {
            Fold::Sum
        } else {
            Fold::Best { largest: self == Self::Max, nan_wins: true }
        })
    }
}

/// Reduces each row of an [expression](Expr) to one value. To reduce columns, transpose the input.
///
/// The input's shape is that of its tensors, broadcast together. The output has that shape with 1
/// for its last axis, or without it.
///
/// ```
/// use warptile::{Device, Reduce, Tensor, acc, load};
///
/// let device = Device::open()?;
/// let x = Tensor::from_slice(&device, [2, 2], &[3f32, 4., 12., 5.])?;
/// let mut lengths = Tensor::<f32>::zeros(&device, [2])?;
/// let mut places = Tensor::<i32>::zeros(&device, [2])?;
///
/// Reduce::sum(load(&x) * load(&x)).epilogue(acc().sqrt()).run(&mut lengths)?;
/// Reduce::argmax(&x).run(&mut places)?;
/// assert!((lengths.to_vec()?[1] - 13.).abs() < 1e-5);
/// assert_eq!(places.to_vec()?, [1, 0]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Reduce does nothing until it is run"]
pub struct Reduce<'a> {
    reduction: Reduction,
    gives_index: bool,
    input: Expr<'a>,
    epilogue: Option<Expr<'a>>,
}

macro_rules! constructors {
    ($($(#[$doc:meta])* $name:ident => $reduction:ident, $gives_index:literal;)*) => {$(
        $(#[$doc])*
        pub fn $name(input: impl Into<Expr<'a>>) -> Self {
            let (reduction, gives_index) = (Reduction::$reduction, $gives_index);
            Self { reduction, gives_index, input: input.into(), epilogue: None }
        }
    )*};
}

impl<'a> Reduce<'a> {
    constructors! {
        /// [`Reduction::Sum`].
        sum => Sum, false;
        /// [`Reduction::Mean`].
        mean => Mean, false;
        /// [`Reduction::Max`].
        max => Max, false;
        /// [`Reduction::Min`].
        min => Min, false;
        /// The column of [`Reduction::Max`], as an `i32`.
        argmax => Max, true;
        /// The column of [`Reduction::Min`], as an `i32`.
        argmin => Min, true;
    }

    epilogue! {
        /// Stores `expression`, in which [`acc`] is the row's value. Its tensors have a value for
        /// each row, as the output does.
    }

    verbs!();

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let ((shape, input), d) = (job.rows(&self.input)?, job.output(Slot::D, job.d)?);
        let (fold, is_mean) =
            (self.reduction.fold(shape, self.gives_index)?, self.reduction == Reduction::Mean);
        let values = Epilogue::source(&input, d.ty, is_mean)?;
        let ty = values.result();
        let to = if self.gives_index {
            ensure!(self.epilogue.is_none(), InvalidProblem, "an index takes no epilogue");
            let (indices, epilogue) = (Some(chosen(d, shape, 1)?), Epilogue::identity(ty));
            Folded { fold, ranks: 1, values: None, indices, epilogue }
        } else {
            let values = Some(results(d, "the output", shape, 1)?);
            let [.., length] = shape.extents;
            let own = if is_mean { acc() / length as f64 } else { acc() };
            let whole = self.epilogue.iter().fold(own, |own, then| then.after(&own));
            let terms = job.column_epilogue(&whole, shape)?;
            Folded {
                fold,
                ranks: 1,
                values,
                indices: None,
                epilogue: Epilogue::new(ty, d.ty, &terms)?,
            }
        };
        job.fold(&Unfolded::new(shape.matrices(), values)?, &to)
    }
}
