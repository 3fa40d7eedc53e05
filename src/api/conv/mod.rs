//! Convolution.

mod pool;
mod window;

pub use pool::Pool;
pub use window::PerAxis;
use window::{Sliding, dimensions_of, sliding};

use super::{
    expr::{Expr, acc},
    job::{Job, epilogue, verbs},
    plan::Plan,
    storage::Dynamic,
    view::View,
};
use crate::{
    base::{
        error::{Result, ensure},
        layout::Shape,
        operand::Slot,
    },
    codegen::formula::Activation,
    ops::{
        Schedule,
        conv::{Convolving, Filters, Taps, five_axes},
        gemm::{Constraints, Factors, Kernel, Precision, SplitK},
    },
    schedule::{chunk::MAX_EXTENT, window::Window},
};

/// `activation(image ⋆ filters + bias)` in one, two or three dimensions, or any other
/// [epilogue](Self::epilogue) of that convolution. As in all neural networks, filters are not flipped.
///
/// The image and the output are `[batch, …, channels]`, and the filters `[output channels, …, input
/// channels of a group]`. Any strides will do, so a tensor with its channels first is given as a
/// [permuted](View::permute) view. Both are `f16`, both `bf16`, both `f32`, or 8-bit integers.
///
/// ```
/// use warptile::{Conv, Device, Tensor};
///
/// let device = Device::open()?;
/// let image = Tensor::from_slice(&device, [1, 4, 4, 1], &[1f32; 16])?;
/// let filters = Tensor::from_slice(&device, [1, 3, 3, 1], &[1f32; 9])?;
///
/// let conv = Conv::new(&image, &filters).stride(2).padding(1);
/// let mut y = Tensor::<f32>::zeros(&device, conv.output_shape()?)?;
/// conv.run(&mut y)?;
/// assert_eq!(y.to_vec()?, [4., 6., 6., 9.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Conv does nothing until it is run"]
pub struct Conv<'a> {
    image: View<'a, Dynamic>,
    filters: View<'a, Dynamic>,
    sliding: Sliding,
    groups: usize,
    bias: Option<View<'a, Dynamic>>,
    activation: Option<Activation>,
    epilogue: Option<Expr<'a>>,
    precision: Precision,
    constraints: Constraints,
}

impl<'a> Conv<'a> {
    /// With a stride of 1, no padding, and one group.
    pub fn new<A, B>(image: impl Into<View<'a, A>>, filters: impl Into<View<'a, B>>) -> Self {
        Self {
            image: image.into().erased(),
            filters: filters.into().erased(),
            sliding: Sliding::new(1.into()),
            groups: 1,
            bias: None,
            activation: None,
            epilogue: None,
            precision: Precision::Full,
            constraints: Constraints::default(),
        }
    }

    sliding!();

    /// Cuts the channels and the filters into so many groups, each of which is convolved by itself.
    /// With a group for each channel, it is depthwise.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// The adjoint of the convolution with these settings, which scales an image up by its stride. The
    /// filters are then `[input channels, …, output channels of a group]`, and padding crops the output.
    ///
    /// The output may be larger than [`output_shape`](Self::output_shape) by less than the stride or
    /// the dilation. That is PyTorch's `output_padding`.
    pub fn transposed(mut self) -> Self {
        self.sliding.transposed = true;
        self
    }

    /// Adds `bias`, which is broadcast to the output. A vector has an element for each channel.
    pub fn bias<T>(self, bias: impl Into<View<'a, T>>) -> Self {
        Self { bias: Some(bias.into().erased()), ..self }
    }

    /// Applies `activation` after the bias.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    epilogue! {
        /// Stores `expression`, in which [`acc`] is the result of all the above.
    }

    /// Allows faster, less exact arithmetic.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Multiplies with this kernel, or fails, instead of selecting one. A depthwise convolution has
    /// no product, and ignores it.
    pub fn kernel(mut self, kernel: Kernel) -> Self {
        self.constraints.kernel = Some(kernel);
        self
    }

    /// Splits the sum over taps and channels in this way, instead of as selection would.
    pub fn split_k(mut self, split: SplitK) -> Self {
        self.constraints.split = Some(split);
        self
    }

    /// The shape of its result, or why the image and the filters make none.
    pub fn output_shape(&self) -> Result<Shape> {
        self.window().map(|(_, shape)| shape)
    }

    verbs!();

    /// The shipped kernels of every family that can multiply it on this device.
    pub fn candidates<'d, T>(&self, output: impl Into<View<'d, T>>) -> Result<Vec<Kernel>> {
        let mut job = Job::new(output.into().erased());
        job.d.storage.device.runtime.convolution_candidates(&self.problem(&mut job)?)
    }

    /// [`plan`](Self::plan), after timing its kernels and splits as [a product does](crate::Gemm::tune).
    pub fn tune<'d, T>(&self, output: impl Into<View<'d, T>>) -> Result<Plan<()>> {
        let output = output.into().erased();
        let mut job = Job::new(output);
        let problem = self.problem(&mut job)?;
        output.storage.device.runtime.tune_convolution(&problem, self.constraints, job.scales())?;
        self.plan(output)
    }

    fn window(&self) -> Result<(Window, Shape)> {
        let (image, filters, groups) = (self.image.shape(), self.filters.shape(), self.groups);
        let dimensions = dimensions_of(image, self.image.ty)?;
        ensure!(
            filters.len() == image.len(),
            InvalidProblem,
            "the image has {} axes, but the filters have {}",
            image.len(),
            filters.len()
        );
        let (channels, first, last) = (image[dimensions + 1], filters[0], filters[dimensions + 1]);
        let (shape, image, filters) = (image, &*image, &*filters);
        ensure!(
            groups > 0 && first.is_multiple_of(groups),
            InvalidProblem,
            "the filters are {filters:?}, and {groups} groups cannot share their first axis equally"
        );
        let all = last.saturating_mul(groups);
        let [inputs, outputs] = if self.sliding.transposed { [first, all] } else { [all, first] };
        ensure!(
            channels == inputs,
            InvalidProblem,
            "the image is {image:?}, but the filters are {filters:?} and read {inputs} channels: \
             both have their channels last, which `permute` can arrange"
        );
        let taps = &filters[1..=dimensions];
        ensure!(
            taps.iter().fold(inputs / groups, |terms, &taps| terms.saturating_mul(taps))
                <= MAX_EXTENT,
            NotSupported,
            "a filter has more than {MAX_EXTENT} elements"
        );
        self.sliding.over(shape, taps, outputs)
    }

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let problem = self.problem(job)?;
        job.d.storage.device.runtime.convolve(&problem, self.constraints)
    }

    fn problem<'j>(&self, job: &mut Job<'j>) -> Result<Convolving>
    where
        'a: 'j,
    {
        let shape = job.d.shape();
        let window = self.sliding.fitted(self.window()?, shape)?;
        let (image, filters) = (job.input(Slot::A, self.image)?, job.input(Slot::B, self.filters)?);
        let [a, b] = [image.ty, filters.ty];
        ensure!(
            a == b || (!a.is_float() && !b.is_float() && a.bits() == b.bits()),
            InvalidProblem,
            "the image is {a} but the filters are {b}: convert one"
        );
        let sum = Factors::new(a, b, self.precision)?.accumulator();
        let mut terms = job.epilogue(&self.epilogue.clone().unwrap_or(acc()), shape)?;
        terms.bias =
            self.bias.map(|bias| job.input(Slot::Bias, bias)?.broadcast(shape)).transpose()?;
        terms.activation = self.activation;
        let filters = five_axes(filters, self.filters.shape())?;
        let filters = Filters::new(filters, self.groups, self.sliding.transposed, self.precision);
        self.sliding.convolving(job, image, (Taps::Filter(filters), window), (sum, terms))
    }
}
