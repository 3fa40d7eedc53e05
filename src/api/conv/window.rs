//! What convolution and pooling share: the numbers of a sliding window, and their checks.

use crate::{
    api::job::Job,
    base::{
        error::{Result, ensure},
        layout::Shape,
        numeric::ElementType::{self, BF16, F16, F32, I8, U8},
        operand::{Operand, Slot},
    },
    codegen::epilogue::{Epilogue, Terms},
    ops::conv::{Convolving, Taps, five_axes},
    schedule::window::{Axis, Window},
};

/// Kernels find a pixel in 32 bits, with a sign.
const LARGEST: usize = 1 << 30;

/// A number for each spatial axis of an image, outermost first, or one number for them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerAxis(Vec<usize>);

impl From<usize> for PerAxis {
    fn from(all: usize) -> Self {
        Self(vec![all])
    }
}

impl<const N: usize> From<[usize; N]> for PerAxis {
    fn from(each: [usize; N]) -> Self {
        Self(each.into())
    }
}

impl From<&[usize]> for PerAxis {
    fn from(each: &[usize]) -> Self {
        Self(each.into())
    }
}

impl PerAxis {
    /// Outermost first. An error calls it `name`.
    pub(super) fn each(&self, dimensions: usize, name: &str, least: usize) -> Result<Vec<usize>> {
        let (Self(given), count) = (self, self.0.len());
        ensure!(
            count == 1 || count == dimensions,
            InvalidProblem,
            "the {name} has {count} numbers, but the image has {dimensions} spatial axes"
        );
        ensure!(
            given.iter().all(|number| (least..=LARGEST).contains(number)),
            InvalidProblem,
            "the {name} must be from {least} to {LARGEST}, not {given:?}"
        );
        Ok(given.iter().copied().cycle().take(dimensions).collect())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Sliding {
    pub stride: PerAxis,
    pub dilation: PerAxis,
    pub padding: PerAxis,
    pub padding_after: Option<PerAxis>,
    pub transposed: bool,
}

/// How many spatial axes an image has.
pub(super) fn dimensions_of(image: Shape, ty: ElementType) -> Result<usize> {
    ensure!(
        image.len() >= 3,
        InvalidProblem,
        "an image has a batch, one to three spatial axes and its channels, but this one has {} axes",
        image.len()
    );
    ensure!(
        matches!(ty, F16 | BF16 | F32 | I8 | U8),
        NotSupported,
        "an image is f16, bf16, f32, i8 or u8, not {ty}"
    );
    Ok(image.len() - 2)
}

impl Sliding {
    pub fn new(stride: PerAxis) -> Self {
        Self {
            stride,
            dilation: 1.into(),
            padding: 0.into(),
            padding_after: None,
            transposed: false,
        }
    }

    /// The window of these `taps`, and the shape of a result with so many channels.
    pub fn over(&self, image: Shape, taps: &[usize], channels: usize) -> Result<(Window, Shape)> {
        let dimensions = taps.len();
        let strides = self.stride.each(dimensions, "stride", 1)?;
        let dilations = self.dilation.each(dimensions, "dilation", 1)?;
        let before = self.padding.each(dimensions, "padding", 0)?;
        let after =
            self.padding_after.as_ref().unwrap_or(&self.padding).each(dimensions, "padding", 0)?;
        let mut axes = [1, 1, 1, image[0]].map(Axis::identity);
        let mut shape = image.with_columns(channels).to_vec();
        for i in 0..dimensions {
            let (size, stride, padding) = (image[1 + i], strides[i], before[i] + after[i]);
            ensure!(taps[i] > 0, InvalidProblem, "the window has no taps along spatial axis {i}");
            let reach = (taps[i] - 1).saturating_mul(dilations[i]).saturating_add(1);
            let slid = match self.transposed {
                true => size.saturating_sub(1).saturating_mul(stride).saturating_add(reach),
                false => size.saturating_add(padding),
            };
            ensure!(
                slid <= LARGEST,
                NotSupported,
                "spatial axis {i} has more than {LARGEST} pixels: work in slices"
            );
            let [extent, outputs] = if self.transposed {
                ensure!(
                    size > 0 && slid > padding,
                    InvalidProblem,
                    "along spatial axis {i}, {size} pixels and a padding of {padding} in all leave no output"
                );
                [slid - padding, size]
            } else {
                ensure!(
                    reach <= slid,
                    InvalidProblem,
                    "along spatial axis {i} the window spans {reach} pixels, but the padded image has {slid}"
                );
                [size, (slid - reach) / stride + 1]
            };
            shape[1 + i] = if self.transposed { extent } else { outputs };
            let (dilation, origin) = (dilations[i] as isize, -(before[i] as isize));
            axes[dimensions - 1 - i] =
                Axis { extent, outputs, taps: taps[i], stride, dilation, origin, pitch: 0 };
        }
        Ok((Window { axes, dimensions }, Shape::of(&shape)))
    }

    /// The window for a result of the shape that is `given`. Strides skip some pixels, so a transposed
    /// one may have a few more than are `wanted`.
    pub fn fitted(&self, (mut window, wanted): (Window, Shape), given: Shape) -> Result<Window> {
        let mut allowed = wanted;
        let spatial = window.axes[..window.dimensions].iter_mut().zip((0..4).rev());
        for (axis, index) in spatial.filter(|_| self.transposed) {
            let most = axis.extent + axis.stride.max(axis.dilation as usize) - 1;
            axis.extent = given.extents[index].clamp(axis.extent, most);
            allowed.extents[index] = axis.extent;
        }
        let more = if self.transposed { ", or larger by less than a stride" } else { "" };
        let (is_allowed, wanted, given) = (given == allowed, &*wanted, &*given);
        ensure!(is_allowed, InvalidProblem, "the output must be {wanted:?}{more}, not {given:?}");
        Ok(window)
    }

    /// The whole operation into the job's output, from an epilogue that fits that.
    pub fn convolving(
        &self,
        job: &mut Job<'_>,
        image: Operand,
        (taps, window): (Taps, Window),
        (sum, terms): (ElementType, Terms),
    ) -> Result<Convolving> {
        let d = job.output(Slot::D, job.d)?;
        let rank = window.dimensions + 2;
        let epilogue = Epilogue::new(sum, d.ty, &terms)?;
        let shape = Shape::of(&job.d.shape().extents[5 - rank..]);
        epilogue.operands().try_for_each(|input| five_axes(input, shape).map(drop))?;
        Ok(Convolving {
            image: five_axes(image, image.layout.shape())?,
            taps,
            d: five_axes(d, shape)?,
            epilogue: epilogue.map_inputs(|input| five_axes(input, shape).unwrap_or(input)),
            window,
            transposed: self.transposed,
            pads_taps: false,
        })
    }
}

/// The methods that set an operator's field `sliding`.
macro_rules! sliding {
    () => {
        /// How far the window moves from one output to the next.
        pub fn stride(mut self, stride: impl Into<PerAxis>) -> Self {
            self.sliding.stride = stride.into();
            self
        }

        /// How far apart its taps are. The default is 1.
        pub fn dilation(mut self, dilation: impl Into<PerAxis>) -> Self {
            self.sliding.dilation = dilation.into();
            self
        }

        /// How far it may reach past the image, on both sides. The default is 0.
        pub fn padding(mut self, padding: impl Into<PerAxis>) -> Self {
            self.sliding.padding = padding.into();
            self
        }

        /// Another [padding](Self::padding) for the far sides: the back, the bottom and the right.
        pub fn padding_after(mut self, padding: impl Into<PerAxis>) -> Self {
            self.sliding.padding_after = Some(padding.into());
            self
        }
    };
}
pub(super) use sliding;
