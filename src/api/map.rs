//! An expression over tensors, with no product.

use super::{
    expr::Expr,
    job::{Job, verbs},
};
use crate::{
    base::{error::Result, operand::Slot},
    ops::Schedule,
};

/// Stores an [expression](Expr) in each element of its output. Its tensors are broadcast, and
/// [`previous`](crate::previous) is the output's own element.
///
/// ```
/// use warptile::{Device, Map, Tensor, column, load, row};
///
/// let device = Device::open()?;
/// let x = Tensor::from_slice(&device, [2], &[1f32, 2.])?;
/// let mut y = Tensor::<f32>::zeros(&device, [2, 2])?;
///
/// Map::new(column().less_equal(row()).select(load(&x) * 10, -1)).run(&mut y)?;
/// assert_eq!(y.to_vec()?, [10., -1., 10., 20.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Map does nothing until it is run"]
pub struct Map<'a>(Expr<'a>);

impl<'a> Map<'a> {
    /// `output = expression`.
    pub fn new(expression: impl Into<Expr<'a>>) -> Self {
        Self(expression.into())
    }

    verbs!();

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let d = job.output(Slot::D, job.d)?.flattened();
        Schedule::map(job.source(&self.0, job.d.shape())?, d, job.caps())
    }
}
