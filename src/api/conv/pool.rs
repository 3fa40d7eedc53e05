//! Max and average pooling.

use super::window::{PerAxis, Sliding, dimensions_of, sliding};
use crate::{
    api::{
        expr::{Expr, acc},
        job::{Job, epilogue, verbs},
        storage::Dynamic,
        view::View,
    },
    base::{
        error::{Result, ensure},
        layout::Shape,
        operand::Slot,
    },
    ops::{Schedule, conv::Taps, gemm::Constraints, pass::Pooling},
    schedule::{chunk::MAX_EXTENT, window::Window},
};

/// The maximum or the mean of each window of an image, channel by channel.
///
/// The image and the output are as for a [`Conv`](super::Conv). The stride is the window's size, unless
/// another is given.
///
/// ```
/// use warptile::{Device, Pool, Tensor};
///
/// let device = Device::open()?;
/// let x = Tensor::from_slice(&device, [1, 5, 1], &[1f32, 3., -2., -4., 8.])?;
/// let mut y = Tensor::<f32>::zeros(&device, [1, 3, 1])?;
///
/// Pool::max(&x, 2).padding_after(1).run(&mut y)?;
/// assert_eq!(y.to_vec()?, [3., -2., 8.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Pool does nothing until it is run"]
pub struct Pool<'a> {
    image: View<'a, Dynamic>,
    pooling: Pooling,
    size: PerAxis,
    sliding: Sliding,
    epilogue: Option<Expr<'a>>,
}

impl<'a> Pool<'a> {
    /// A NaN wins, and padding never does. A window with no pixel gives the least value there is.
    pub fn max<T>(image: impl Into<View<'a, T>>, size: impl Into<PerAxis>) -> Self {
        let (image, size) = (image.into().erased(), size.into());
        Self {
            image,
            pooling: Pooling::Max,
            sliding: Sliding::new(size.clone()),
            size,
            epilogue: None,
        }
    }

    /// Padding counts as zeros, as in PyTorch.
    pub fn average<T>(image: impl Into<View<'a, T>>, size: impl Into<PerAxis>) -> Self {
        Self { pooling: Pooling::Mean { counts_padding: true }, ..Self::max(image, size) }
    }

    /// Makes an average that of the image's own pixels. A window with none gives 0.
    pub fn ignore_padding(mut self) -> Self {
        if let Pooling::Mean { counts_padding } = &mut self.pooling {
            *counts_padding = false;
        }
        self
    }

    sliding!();

    epilogue! {
        /// Stores `expression`, in which [`acc`] is the result.
    }

    /// The shape of its result, or why there is none.
    pub fn output_shape(&self) -> Result<Shape> {
        self.window().map(|(_, shape)| shape)
    }

    verbs!();

    fn window(&self) -> Result<(Window, Shape)> {
        let image = self.image.shape();
        let dimensions = dimensions_of(image, self.image.ty)?;
        let taps = self.size.each(dimensions, "window's size", 1)?;
        let count = taps.iter().copied().fold(1, usize::saturating_mul);
        ensure!(count <= MAX_EXTENT, NotSupported, "a window has more than {MAX_EXTENT} pixels");
        ensure!(
            !image[1..=dimensions].contains(&0),
            InvalidProblem,
            "an image of {:?} has no pixels to pool",
            &*image
        );
        self.sliding.over(image, &taps, image[dimensions + 1])
    }

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let shape = job.d.shape();
        let taps = (Taps::Pool(self.pooling), self.sliding.fitted(self.window()?, shape)?);
        let image = job.input(Slot::A, self.image)?;
        let terms = job.epilogue(&self.epilogue.clone().unwrap_or(acc()), shape)?;
        let problem = self.sliding.convolving(
            job,
            image,
            taps,
            (self.pooling.accumulator(image.ty), terms),
        )?;
        job.d.storage.device.runtime.convolve(&problem, Constraints::default())
    }
}
