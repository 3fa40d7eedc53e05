//! Attention.
#![expect(clippy::undocumented_unsafe_blocks, reason = "it relies on the header's one rule")]

use std::ffi::c_char;

use dlpark::ffi::DLTensor;
use warptile_bindings::{Attend, Operator};

use crate::{call::call, context::Context, expr::Expr, or_zeros, status::Status, text};

/// Every pointer is optional. By default each query sees every key.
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
    /// A sliding window: how many keys a query sees before the one that it is aligned with.
    window_left: Option<&'a usize>,
    /// How many it sees after that one.
    window_right: Option<&'a usize>,
    /// Floats are added to the scores. Of integers, zero hides a key.
    mask: Option<&'a Expr<'a>>,
    /// One more score for each head, which counts only in the softmax's denominator.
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
    /// Room for later options. Leave it zero.
    reserved: [u64; 8],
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
    unsafe {
        call(context, output, |call| {
            let own = or_zeros(options, |own| own.reserved)?;
            Ok(Operator::Attention(Box::new(Attend {
                inputs: [call.read("Q", q)?, call.read("K", k)?, call.read("V", v)?],
                scale: own.scale.copied(),
                soft_cap: own.soft_cap,
                causal: own.causal,
                top_left: own.top_left,
                window: [own.window_left, own.window_right].map(Option::<&usize>::copied),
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
