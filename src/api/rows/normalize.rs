//! Softmax, and the RMS and layer norms.

use crate::{
    api::{
        expr::{Expr, acc, load},
        job::{Job, epilogue, verbs},
        storage::Dynamic,
        view::{View, ViewMut},
    },
    base::{
        error::{Result, ensure},
        operand::Slot,
    },
    codegen::epilogue::Epilogue,
    ops::{
        Schedule,
        rows::{Normalization, Normalizing},
    },
};

/// `exp(x) / Σ exp(x)` along each row of an [expression](Expr), which is broadcast to the output.
///
/// Minus infinity masks an element. A row that is all masked gives zeros. To work in place, take
/// [`previous`](crate::previous) as the input.
///
/// ```
/// use warptile::{Device, Softmax, Tensor, column, previous, row};
///
/// let mut scores = Tensor::from_slice(&Device::open()?, [2, 2], &[3f32, 9., 5., 5.])?;
/// let causal = column().less_equal(row()).select(previous() * 0.125, f32::NEG_INFINITY);
///
/// Softmax::new(causal).run(&mut scores)?;
/// assert_eq!(scores.to_vec()?, [1., 0., 0.5, 0.5]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Softmax does nothing until it is run"]
pub struct Softmax<'a>(Norm<'a>);

impl<'a> Softmax<'a> {
    /// Along the last axis.
    pub fn new(input: impl Into<Expr<'a>>) -> Self {
        Self(Norm::of(Normalization::Softmax, input.into(), 0.0))
    }

    /// Stores `expression`, in which [`acc`] is the softmax.
    pub fn epilogue(self, expression: Expr<'a>) -> Self {
        Self(self.0.epilogue(expression))
    }

    verbs!();

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        self.0.schedule(job)
    }
}

/// Normalizes each row of an [expression](Expr), which is broadcast to the output, and then applies a
/// weight and a bias. To work in place, take [`previous`](crate::previous) as the input.
///
/// ```
/// use warptile::{Device, Norm, Tensor};
///
/// let device = Device::open()?;
/// let x = Tensor::from_slice(&device, [2], &[1f32, -5.])?;
/// let w = Tensor::from_slice(&device, [2], &[10f32, 20.])?;
/// let mut stream = Tensor::from_slice(&device, [2], &[3f32, 1.])?;
/// let mut y = Tensor::<i32>::zeros(&device, [2])?;
///
/// Norm::rms(&x).residual(&mut stream).weight(&w).run(&mut y)?;
/// assert_eq!((stream.to_vec()?, y.to_vec()?), (vec![4., -4.], vec![10, -20]));
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Norm does nothing until it is run"]
pub struct Norm<'a> {
    normalization: Normalization,
    input: Expr<'a>,
    epsilon: f64,
    weight: Option<View<'a, Dynamic>>,
    bias: Option<View<'a, Dynamic>>,
    epilogue: Option<Expr<'a>>,
}

impl<'a> Norm<'a> {
    /// `x / √(mean(x²) + ε)`, where ε is 10⁻⁶ by default.
    pub fn rms(input: impl Into<Expr<'a>>) -> Self {
        Self::of(Normalization::Rms, input.into(), 1e-6)
    }

    /// `(x − mean(x)) / √(variance(x) + ε)`, where ε is 10⁻⁵ by default.
    pub fn layer(input: impl Into<Expr<'a>>) -> Self {
        Self::of(Normalization::Layer, input.into(), 1e-5)
    }

    fn of(normalization: Normalization, input: Expr<'a>, epsilon: f64) -> Self {
        Self { normalization, input, epsilon, weight: None, bias: None, epilogue: None }
    }

    /// Sets ε.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Multiplies by `weight`, which is broadcast.
    pub fn weight<T>(self, weight: impl Into<View<'a, T>>) -> Self {
        Self { weight: Some(weight.into().erased()), ..self }
    }

    /// Adds `bias` after the weight.
    pub fn bias<T>(self, bias: impl Into<View<'a, T>>) -> Self {
        Self { bias: Some(bias.into().erased()), ..self }
    }

    /// First adds the input to `residual`, and normalizes what that then holds.
    pub fn residual<T>(self, residual: impl Into<ViewMut<'a, T>>) -> Self {
        let view = residual.into().0;
        let own = load(view);
        Self { input: (self.input + own.clone()).cast(view.ty).save_in(own), ..self }
    }

    epilogue! {
        /// Stores `expression`, in which [`acc`] is the result of all the above.
    }

    verbs!();

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let (&Self { normalization, epsilon, .. }, shape) = (self, job.d.shape());
        ensure!(
            (0.0..).contains(&epsilon),
            InvalidProblem,
            "epsilon must be 0 or more, not {epsilon}"
        );
        let d = job.output(Slot::D, job.d)?.flattened();
        let values = Epilogue::source(&job.source(&self.input, shape)?, d.ty, true)?;
        let ty = values.result();

        for (name, view) in [("the weight", self.weight), ("the bias", self.bias)] {
            view.map(|view| view.layout.broadcast(name, shape)).transpose()?;
        }
        let weighted = self.weight.into_iter().fold(acc(), |x, weight| x * weight);
        let biased = self.bias.into_iter().fold(weighted, |x, bias| x + bias);
        let whole = self.epilogue.iter().fold(biased, |own, then| then.after(&own));
        let epilogue = Epilogue::new(ty, d.ty, &job.epilogue(&whole, shape)?)?;
        let epsilon = Epilogue::source(&job.source(&epsilon.into(), shape)?, ty, true)?;
        job.normalize(&Normalizing { normalization, values, epsilon, epilogue, d })
    }
}
