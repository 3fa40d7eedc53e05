//! Attention.
#![expect(clippy::undocumented_unsafe_blocks, reason = "it relies on the header's one rule")]

use std::{ffi::c_char, ptr};

use dlpark::ffi::DLTensor;
use warptile_bindings::{Attend, Operator};

use crate::{call::call, context::Context, expr::Expr, status::Status, text};

/// Start from `wt_attention_defaults()`. Every pointer is optional.
#[repr(C)]
pub struct AttentionOptions<'a> {
    /// Multiplies the scores, in place of 1 / sqrt(width).
    scale: Option<&'a f64>,
    /// Makes each scaled score x into `cap * tanh(x / cap)`. 0 is no cap.
    soft_cap: f64,
    /// Hides the keys after the one that a query is aligned with.
    causal: bool,
    /// Aligns the first query with the first key, and not the last with the last.
    top_left: bool,
    /// How many keys a query sees before its own, and after. A negative side hides nothing.
    window: [i64; 2],
    /// Floats are added to the scores. Of integers, zero hides a key.
    mask: Option<&'a Expr<'a>>,
    /// A logit for each head, which has no value.
    sinks: Option<&'a DLTensor>,
    /// Gets a float32 for each query of each head.
    log_sum_exp: Option<&'a DLTensor>,
    /// How many keys each sequence has.
    key_lengths: Option<&'a DLTensor>,
    /// Where each of the packed sequences starts in Q, and where the last ends.
    query_starts: Option<&'a DLTensor>,
    /// The same in K and V.
    key_starts: Option<&'a DLTensor>,
    /// A row of pages for each sequence. K and V are then [pages, heads, page size, width].
    block_table: Option<&'a DLTensor>,
    /// In it, "acc" is the result.
    epilogue: Option<&'a Expr<'a>>,
    /// A kernel's name, in place of the one that would be selected.
    kernel: *const c_char,
    /// Into how many slices the keys are split. With 0 that is selected.
    split_keys: u32,
}

/// The options with which every query sees every key.
#[unsafe(no_mangle)]
pub extern "C" fn wt_attention_defaults() -> AttentionOptions<'static> {
    AttentionOptions {
        scale: None,
        soft_cap: 0.0,
        causal: false,
        top_left: false,
        window: [-1; 2],
        mask: None,
        sinks: None,
        log_sum_exp: None,
        key_lengths: None,
        query_starts: None,
        key_starts: None,
        block_table: None,
        epilogue: None,
        kernel: ptr::null(),
        split_keys: 0,
    }
}

/// `softmax(scale Q K^T + mask) V`. Each tensor is [batch, heads, length, width]. `options` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_attention(
    context: Option<&Context>,
    q: Option<&DLTensor>,
    k: Option<&DLTensor>,
    v: Option<&DLTensor>,
    options: Option<&AttentionOptions<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    let defaults = wt_attention_defaults();
    let own = options.unwrap_or(&defaults);
    unsafe {
        call(context, output, |call| {
            Ok(Operator::Attention(Box::new(Attend {
                inputs: [call.read("Q", q)?, call.read("K", k)?, call.read("V", v)?],
                scale: own.scale.copied(),
                soft_cap: own.soft_cap,
                causal: own.causal,
                top_left: own.top_left,
                window: own.window,
                mask: call.expression(own.mask)?,
                sinks: call.optional(own.sinks)?,
                log_sum_exp: own.log_sum_exp.map(|to| call.write(to, false)).transpose()?,
                key_lengths: call.optional(own.key_lengths)?,
                query_starts: call.optional(own.query_starts)?,
                key_starts: call.optional(own.key_starts)?,
                block_table: call.optional(own.block_table)?,
                epilogue: call.expression(own.epilogue)?,
                kernel: text(own.kernel)?.map(str::parse).transpose()?,
                split_keys: Some(own.split_keys).filter(|&slices| slices > 0),
            })))
        })
    }
}
