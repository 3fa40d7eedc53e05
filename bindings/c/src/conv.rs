//! Convolution and pooling.
#![expect(clippy::undocumented_unsafe_blocks, reason = "it relies on the header's one rule")]

use std::{ffi::c_char, slice};

use dlpark::ffi::DLTensor;
use warptile_bindings::{Array, Convolve, Operator, Pooled, Sliding, precision};

use crate::{call::call, context::Context, expr::Expr, or_zeros, required, status::Status, text};

/// How a window slides. Each array has a number for each spatial axis of the image, outermost first.
#[repr(C)]
pub struct Window {
    /// 0 is the default: 1 for a convolution, and the window's size for pooling.
    stride: [usize; 3],
    /// 0 counts as 1.
    dilation: [usize; 3],
    padding_before: [usize; 3],
    padding_after: [usize; 3],
}

/// Every pointer is optional.
#[repr(C)]
pub struct ConvOptions<'a> {
    window: Window,
    /// The number of groups of channels and filters. 0 counts as 1.
    groups: usize,
    /// The adjoint. The filters are then [input channels, ..., output channels of a group].
    transposed: bool,
    /// It is broadcast to the output.
    bias: Option<&'a DLTensor>,
    /// These five are as for `wt_matmul`.
    activation: *const c_char,
    epilogue: Option<&'a Expr<'a>>,
    precision: *const c_char,
    kernel: *const c_char,
    split_k: u32,
    /// Room for later options. Leave it zero.
    reserved: [u64; 8],
}

/// Those of `numbers` that are for the image's axes.
fn spatial<'a>(numbers: &'a [usize; 3], image: &Array) -> &'a [usize] {
    &numbers[..image.shape().len().saturating_sub(2)]
}

impl Window {
    const PLAIN: Self =
        Self { stride: [0; 3], dilation: [0; 3], padding_before: [0; 3], padding_after: [0; 3] };

    /// A stride of 0 is that axis's `usual` one.
    fn over(&self, image: &Array, usual: &[usize]) -> Sliding {
        let stride = spatial(&self.stride, image).iter().zip(usual);
        Sliding {
            stride: stride.map(|(&own, &usual)| if own == 0 { usual } else { own }).collect(),
            dilation: spatial(&self.dilation.map(|x| x.max(1)), image).into(),
            padding: [self.padding_before, self.padding_after].map(|x| spatial(&x, image).into()),
        }
    }
}

/// A convolution in one to three dimensions. The image and the output are [batch, ..., channels], and the
/// filters [output channels, ..., input channels of a group], with any strides. `options` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_conv(
    context: Option<&Context>,
    image: Option<&DLTensor>,
    filters: Option<&DLTensor>,
    options: Option<&ConvOptions<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |call| {
            let own = or_zeros(options, |own| own.reserved)?;
            let image = call.read("the image", image)?;
            Ok(Operator::Conv(Box::new(Convolve {
                sliding: own.window.over(&image, &[1; 3]),
                image,
                filters: call.read("the tensor of filters", filters)?,
                groups: own.groups.max(1),
                transposed: own.transposed,
                bias: call.optional(own.bias)?,
                activation: text(own.activation)?.map(str::parse).transpose()?,
                epilogue: call.expression(own.epilogue)?,
                precision: text(own.precision)?.map(precision).transpose()?.unwrap_or_default(),
                kernel: text(own.kernel)?.map(str::parse).transpose()?,
                split_k: Some(own.split_k).filter(|&slices| slices > 0),
            })))
        })
    }
}

/// Pools each window of an image, which is as for `wt_conv`. `name` is "max", "average", or
/// "inner_average", which leaves the padding out of the count. `size` has a number for each spatial axis.
/// `window` and `epilogue` are optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_pool(
    context: Option<&Context>,
    name: *const c_char,
    image: Option<&DLTensor>,
    size: *const usize,
    window: Option<&Window>,
    epilogue: Option<&Expr<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |call| {
            let image = call.read("the image", image)?;
            let first = required("the size", (!size.is_null()).then_some(size))?;
            let size = slice::from_raw_parts(first, spatial(&[0; 3], &image).len()).to_vec();
            Ok(Operator::Pool(Box::new(Pooled {
                name: required("the name", text(name)?)?.into(),
                sliding: window.unwrap_or(&Window::PLAIN).over(&image, &size),
                size,
                image,
                epilogue: call.expression(epilogue)?,
            })))
        })
    }
}
