//! Sorting tokens by their experts.

use super::{
    job::Job,
    launch::Launch,
    plan::Plan,
    rows::indexed::check_indices,
    storage::Dynamic,
    view::{View, ViewMut},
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

    /// Enqueues the operation and returns. There may be up to 4096 experts.
    pub fn run<'d, T>(
        &self,
        ends: impl Into<ViewMut<'d, T>>,
        tokens: impl Into<ViewMut<'d, T>>,
        rows: impl Into<ViewMut<'d, T>>,
    ) -> Result<()> {
        self.bind(ends, tokens, rows)?.run()
    }

    /// [`run`](Self::run), to do later, again and again, or in a [`Graph`](crate::Graph). It needs no workspace.
    pub fn bind<'d, T>(
        &self,
        ends: impl Into<ViewMut<'d, T>>,
        tokens: impl Into<ViewMut<'d, T>>,
        rows: impl Into<ViewMut<'d, T>>,
    ) -> Result<Launch> {
        let mut job = Job::new(tokens.into().0.erased());
        let outputs = [ends.into().0.erased(), rows.into().0.erased()];
        self.schedule(&mut job, outputs).and_then(|steps| job.bind(steps, None))
    }

    /// Compiles its kernel for outputs like these, and runs nothing.
    pub fn plan<'d, T>(
        &self,
        ends: impl Into<View<'d, T>>,
        tokens: impl Into<View<'d, T>>,
        rows: impl Into<View<'d, T>>,
    ) -> Result<Plan<()>> {
        let mut job = Job::new(tokens.into().erased());
        let outputs = [ends.into().erased(), rows.into().erased()];
        self.schedule(&mut job, outputs).and_then(|steps| job.plan(steps))
    }

    fn schedule<'j>(
        &self,
        job: &mut Job<'j>,
        [ends, rows]: [View<'j, Dynamic>; 2],
    ) -> Result<Schedule>
    where
        'a: 'j,
    {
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
