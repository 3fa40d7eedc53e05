//! Sorting tokens by their experts.

use super::{
    job::{Job, verbs},
    rows::indexed::check_indices,
    storage::Dynamic,
    view::View,
};
use crate::{
    base::{
        error::{Result, ensure},
        layout::{COLUMN, Shape},
        numeric::ElementType::I32,
        operand::Slot,
    },
    ops::{Schedule, routing::Routing},
};

/// From the experts that each token has chosen, to the rows of a [grouped](crate::Gemm::groups)
/// product: one for each choice, sorted by expert, and within that in the order of the choices.
///
/// It has three outputs, all `i32`:
///
/// | | Shape | Holds | For |
/// |---|---|---|---|
/// | `ends` | `[experts]` | Where each expert's rows end | [`Gemm::groups`](crate::Gemm::groups) |
/// | `tokens` | `[tokens × k]` | Each row's token | [`Gemm::gather`](crate::Gemm::gather) |
/// | `rows` | `[tokens, k]` | Each choice's row | [`Combine`](crate::Combine) |
///
/// A choice that names no expert is dropped: its row is −1, as are the tokens past the last end.
///
/// ```
/// use warptile::{Device, Route, Tensor};
///
/// let device = Device::open()?;
/// let choices = Tensor::from_slice(&device, [2, 2], &[2, 0, 0, -1])?;
/// let [mut ends, mut tokens] = [Tensor::<i32>::zeros(&device, [3])?, Tensor::zeros(&device, [4])?];
/// let mut rows = Tensor::<i32>::zeros(&device, [2, 2])?;
///
/// Route::new(&choices).run(&mut ends, &mut tokens, &mut rows)?;
/// assert_eq!(ends.to_vec()?, [2, 2, 3]);
/// assert_eq!(tokens.to_vec()?, [0, 1, 0, -1]);
/// assert_eq!(rows.to_vec()?, [2, 0, 1, -1]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Route does nothing until it is run"]
pub struct Route<'a>(View<'a, Dynamic>);

impl<'a> Route<'a> {
    /// The choices are a matrix of integers, as [`TopK`](crate::TopK) gives them.
    pub fn new<I>(choices: impl Into<View<'a, I>>) -> Self {
        Self(choices.into().erased())
    }

    verbs!(
        /// Enqueues the operation and returns. There may be up to 4096 experts.
        <T> ends: T, tokens: T, rows: T
    );

    fn schedule<'j>(
        &self,
        job: &mut Job<'j>,
        tokens: View<'j, Dynamic>,
        rows: View<'j, Dynamic>,
    ) -> Result<Schedule>
    where
        'a: 'j,
    {
        // The kernel's D is the tokens.
        let ends = std::mem::replace(job, Job::new(tokens)).d;
        check_indices(self.0.ty)?;
        let (shape, [_, m, k]) = (self.0.shape(), self.0.extents());
        ensure!(
            shape == [m, k].into(),
            InvalidProblem,
            "the choices must be one matrix, not {shape}"
        );
        let wanted: [(_, _, Shape); 3] = [
            ("ends", ends, [ends.extents()[COLUMN]].into()),
            ("tokens", job.d, [m.saturating_mul(k)].into()),
            ("rows", rows, shape),
        ];
        for (name, view, wanted) in wanted {
            let (ty, given) = (view.ty, view.shape());
            ensure!(
                (ty, given) == (I32, wanted),
                InvalidProblem,
                "for {shape} choices the {name} must be {wanted} i32, not {given} {ty}"
            );
        }
        let routing = Routing {
            choices: job.input(Slot::A, self.0)?,
            ends: job.output(Slot::Ends, ends)?,
            tokens: job.output(Slot::D, job.d)?,
            rows: job.output(Slot::Indices, rows)?,
        };
        Schedule::route(&routing, job.caps())
    }
}
