//! The best few elements of each row.

use super::{chosen, results};
use crate::{
    api::{
        expr::Expr,
        job::{Job, verbs},
        storage::Dynamic,
        view::View,
    },
    base::{
        error::{Result, ensure},
        numeric::Rounding,
        operand::Slot,
    },
    codegen::epilogue::Epilogue,
    ops::{
        Schedule,
        rows::{Fold, Folded, MOST_RANKS, Unfolded},
    },
};

/// The `k` largest elements of each row of an [expression](Expr), largest first, and their columns.
///
/// Equal elements keep their order, and NaN is larger than any number. Both outputs have the input's
/// shape with `k` for its last axis. `k` is at most 2048, and the time grows with it.
///
/// ```
/// use warptile::{Device, Tensor, TopK};
///
/// let device = Device::open()?;
/// let logits = Tensor::from_slice(&device, [4], &[1f32, 7., 3., 7.])?;
/// let mut values = Tensor::<f32>::zeros(&device, [3])?;
/// let mut indices = Tensor::<i32>::zeros(&device, [3])?;
///
/// TopK::new(&logits, 3).run(&mut values, &mut indices)?;
/// assert_eq!((values.to_vec()?, indices.to_vec()?), (vec![7., 7., 3.], vec![1, 3, 2]));
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a TopK does nothing until it is run"]
pub struct TopK<'a> {
    input: Expr<'a>,
    k: usize,
    largest: bool,
}

impl<'a> TopK<'a> {
    /// The input's shape is that of its tensors, broadcast together.
    pub fn new(input: impl Into<Expr<'a>>, k: usize) -> Self {
        Self { input: input.into(), k, largest: true }
    }

    /// Takes the smallest instead, smallest first.
    pub fn smallest(self) -> Self {
        Self { largest: false, ..self }
    }

    verbs!(
        /// Enqueues the operation and returns. The indices are `i32`.
        <T, I> values: T, indices: I
    );

    fn schedule<'j>(&self, job: &mut Job<'j>, indices: View<'j, Dynamic>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let (&Self { k, largest, .. }, (shape, input)) = (self, job.rows(&self.input)?);
        let extents @ [_, _, length] = shape.matrices();
        ensure!(k <= length, InvalidProblem, "rows of {length} elements have no top {k}");
        ensure!(
            k <= MOST_RANKS,
            NotSupported,
            "top-k gives at most {MOST_RANKS} elements, not {k}"
        );
        let d = results(job.output(Slot::D, job.d)?, "the values", shape, k)?;
        let indices = chosen(job.output(Slot::Indices, indices)?, shape, k)?;
        let values = Epilogue::source(&input, d.ty, false)?;
        let to = Folded {
            fold: Fold::Best { largest, nan_wins: largest },
            ranks: k,
            values: Some(d),
            indices: Some(indices),
            epilogue: Epilogue::converting(values.result(), d.ty, Rounding::NearestEven),
        };
        job.fold(&Unfolded::new(extents, values)?, &to)
    }
}
