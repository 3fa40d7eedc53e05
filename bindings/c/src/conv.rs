//! Convolution and pooling.
#![expect(clippy::undocumented_unsafe_blocks, reason = "it relies on the header's one rule")]

use std::{ffi::c_char, ptr, slice};

use dlpark::ffi::DLTensor;
use warptile_bindings::{Array, Convolve, Operator, Pooled, Sliding, precision};

use crate::{call::call, context::Context, expr::Expr, required, status::Status, text};

/// How a window slides. Each array has a number for each spatial axis of the image, outermost first.
/// A stride or a dilation of 0 counts as 1, so all zeros is the plainest window.
#[repr(C)]
#[derive(Default)]
pub struct Window {
    stride: [usize; 3],
    dilation: [usize; 3],
    /// Before the image.
    padding: [usize; 3],
    padding_after: [usize; 3],
}

/// Start from `wt_conv_defaults()`. Every pointer is optional.
#[repr(C)]
pub struct ConvOptions<'a> {
    window: Window,
    /// Into how many the channels and the filters are cut.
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
}

/// Those of `numbers` that are for the image's axes.
fn spatial<'a>(numbers: &'a [usize; 3], image: &Array) -> &'a [usize] {
    &numbers[..image.shape().len().saturating_sub(2)]
}

impl Window {
    fn over(&self, image: &Array) -> Sliding {
        let [stride, dilation] =
            [self.stride, self.dilation].map(|x| spatial(&x.map(|x| x.max(1)), image).into());
        let padding = [self.padding, self.padding_after].map(|x| spatial(&x, image).into());
        Sliding { stride, dilation, padding }
    }
}

/// The options with a stride of 1, no padding and one group.
#[unsafe(no_mangle)]
pub extern "C" fn wt_conv_defaults() -> ConvOptions<'static> {
    ConvOptions {
        window: Window::default(),
        groups: 1,
        transposed: false,
        bias: None,
        activation: ptr::null(),
        epilogue: None,
        precision: ptr::null(),
        kernel: ptr::null(),
        split_k: 0,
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
    let defaults = wt_conv_defaults();
    let own = options.unwrap_or(&defaults);
    unsafe {
        call(context, output, |call| {
            let image = call.read("the image", image)?;
            Ok(Operator::Conv(Box::new(Convolve {
                sliding: own.window.over(&image),
                image,
                filters: call.read("the tensor of filters", filters)?,
                groups: own.groups,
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

/// The "max", the "average", or the "inner_average" that ignores the padding, of each window of `size`
/// in such an image. `epilogue` is optional, and so is `window`: without it, windows lie side by side.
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
            let adjacent = || Sliding { stride: size.clone(), ..Window::default().over(&image) };
            Ok(Operator::Pool(Box::new(Pooled {
                name: required("the name", text(name)?)?.into(),
                sliding: window.map_or_else(adjacent, |window| window.over(&image)),
                size,
                image,
                epilogue: call.expression(epilogue)?,
            })))
        })
    }
}
