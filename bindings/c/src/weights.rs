//! Quantised weights. Each is rearranged once, as it is made, from tensors that may then be freed.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each relies on the header's one rule")]

use std::{ffi::c_char, mem::MaybeUninit, sync::Arc};

use dlpark::ffi::DLTensor;
use warptile::{Quantized, Result};
use warptile_bindings::{Factor, weights};

use crate::{call::Call, context::Context, create, destroy, required, status::Status, text};

/// N x K quantised weights on a device.
pub struct Weights(pub(crate) Arc<Quantized>);

pub(crate) fn factor(weights: Option<&Weights>) -> Result<Factor> {
    Ok(Factor::Quantized(required("the weights", weights)?.0.clone()))
}

unsafe fn make(
    context: Option<&Context>,
    place: Option<&mut MaybeUninit<*mut Weights>>,
    load: impl FnOnce(&mut Call<'_>) -> Result<Quantized>,
) -> Status {
    create(place, || load(&mut unsafe { Call::new(context) }?).map(|own| Weights(own.into())))
}

/// From the uint8 matrix of a GGUF tensor's `blocks`, of a `type` such as "q4_k".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_weights_from_gguf(
    context: Option<&Context>,
    r#type: *const c_char,
    blocks: Option<&DLTensor>,
    weights: Option<&mut MaybeUninit<*mut Weights>>,
) -> Status {
    unsafe {
        make(context, weights, |call| {
            let ty = required("the type", text(r#type)?)?;
            weights::gguf(call.device(), &call.read("the blocks", blocks)?, ty)
        })
    }
}

/// From a layer whose `format` is "gptq", "gptq_v2" or "awq". `g_idx` is optional, and a
/// `group_size` of 0 is worked out from the shapes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_weights_from_checkpoint(
    context: Option<&Context>,
    format: *const c_char,
    qweight: Option<&DLTensor>,
    qzeros: Option<&DLTensor>,
    scales: Option<&DLTensor>,
    g_idx: Option<&DLTensor>,
    group_size: usize,
    weights: Option<&mut MaybeUninit<*mut Weights>>,
) -> Status {
    unsafe {
        make(context, weights, |call| {
            let (format, g_idx) = (required("the format", text(format)?)?, call.optional(g_idx)?);
            let (qweight, qzeros) = (call.read("qweight", qweight)?, call.read("qzeros", qzeros)?);
            let tensors = [&qweight, &qzeros, &call.read("the scales", scales)?];
            let size = Some(group_size).filter(|&size| size > 0);
            weights::checkpoint(call.device(), format, tensors, g_idx.as_ref(), size)
        })
    }
}

/// From rows of `k` codes in groups, as ONNX and MLX pack them. `zero_points`, which are packed too
/// or else floats, and `biases` are optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_weights_from_groups(
    context: Option<&Context>,
    codes: Option<&DLTensor>,
    scales: Option<&DLTensor>,
    zero_points: Option<&DLTensor>,
    biases: Option<&DLTensor>,
    bits: u32,
    group_size: usize,
    k: usize,
    weights: Option<&mut MaybeUninit<*mut Weights>>,
) -> Status {
    unsafe {
        make(context, weights, |call| {
            let (codes, scales) =
                (call.read("the codes", codes)?, call.read("the scales", scales)?);
            let (zero_points, biases) = (call.optional(zero_points)?, call.optional(biases)?);
            let offsets = [zero_points.as_ref(), biases.as_ref()];
            weights::groups(call.device(), [&codes, &scales], offsets, (bits, group_size), Some(k))
        })
    }
}

/// From float8_e4m3fn `codes`, and the `scales` that multiply their blocks of 128 x 128.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_weights_from_block_fp8(
    context: Option<&Context>,
    codes: Option<&DLTensor>,
    scales: Option<&DLTensor>,
    weights: Option<&mut MaybeUninit<*mut Weights>>,
) -> Status {
    unsafe {
        make(context, weights, |call| {
            let (codes, scales) =
                (call.read("the codes", codes)?, call.read("the scales", scales)?);
            weights::block_fp8(call.device(), &codes, &scales)
        })
    }
}

/// Rounds a matrix of floats to codes of so many `bits`, with a scale and a zero point for each group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_weights_from_floats(
    context: Option<&Context>,
    values: Option<&DLTensor>,
    bits: u32,
    group_size: usize,
    weights: Option<&mut MaybeUninit<*mut Weights>>,
) -> Status {
    unsafe {
        make(context, weights, |call| {
            weights::floats(call.device(), &call.read("the values", values)?, bits, group_size)
        })
    }
}

/// Frees weights once the work and the graphs that use them are done, or does nothing for null.
#[unsafe(no_mangle)]
pub extern "C" fn wt_weights_free(weights: Option<Box<Weights>>) {
    destroy(weights);
}
