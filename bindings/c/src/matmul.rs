//! Products. Each enqueues its work and returns, unless an output is on the host.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each relies on the header's one rule")]

use std::{ffi::c_char, slice};

use dlpark::ffi::DLTensor;
use warptile::{Complex, Result};
use warptile_bindings::{
    Factor, Irregular, Matmul, Operator, precision, reduction, rounding, triangle,
};

use crate::{
    call::{Call, call},
    context::Context,
    expr::Expr,
    or_zeros, required,
    status::{Status, report},
    text,
    weights::{Weights, factor},
};

/// A real or a complex number.
#[repr(C)]
pub struct Scalar {
    re: f64,
    im: f64,
}

/// `D = epilogue(activation(alpha A B + beta C + bias))`. Every pointer is optional.
#[repr(C)]
pub struct MatmulOptions<'a> {
    /// It is 1 by default.
    alpha: Option<&'a Scalar>,
    /// Likewise. It scales `c`, which may be D.
    beta: Option<&'a Scalar>,
    c: Option<&'a DLTensor>,
    bias: Option<&'a DLTensor>,
    /// "relu", "gelu", "gelu_tanh", "silu", "sigmoid" or "tanh".
    activation: *const c_char,
    /// Multiplies the activation of each even column by the odd one after it. D has half of B's columns.
    gated: bool,
    /// In it, "acc" is the result of all the above.
    epilogue: Option<&'a Expr<'a>>,
    /// "sum", "mean", "max" or "min": the output gets one value for each row, in place of D.
    reduction: *const c_char,
    /// Reduces each column instead.
    reduce_columns: bool,
    /// Gets where each maximum or minimum is, as int32.
    indices: Option<&'a DLTensor>,
    /// Where each group of rows ends. Group g takes matrix g of B, or the g-th part of the weights' rows.
    ends: Option<&'a DLTensor>,
    /// Stores zeros in the rows of D that are in no group.
    zero_rest: bool,
    /// The row of A for each of the product's.
    gather: Option<&'a DLTensor>,
    /// The row of D that each goes to.
    scatter: Option<&'a DLTensor>,
    /// "lower" or "upper": only that triangle of D is computed.
    triangle: *const c_char,
    /// Fills the other triangle from it.
    mirrored: bool,
    /// Whether A and B are each conjugated.
    conjugate: [bool; 2],
    /// "nearest_even" or "toward_zero".
    rounding: *const c_char,
    /// "full", "tf32", "f16_accumulation", "split_f32" or "scaled_bf16".
    precision: *const c_char,
    /// A kernel's name, in place of the one that would be selected.
    kernel: *const c_char,
    /// Into how many slices K is split. With 0 that is selected.
    split_k: u32,
    /// Gives each row the same bits, whatever the other rows.
    batch_invariant: bool,
    /// Room for later options. Leave it zero.
    reserved: [u64; 8],
}

/// The product of matrices, batches of them or vectors, as in NumPy. `options` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_matmul(
    context: Option<&Context>,
    a: Option<&DLTensor>,
    b: Option<&DLTensor>,
    options: Option<&MatmulOptions<'_>>,
    d: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, d, |call| {
            let b = Factor::Dense(call.read("B", b)?);
            matmul(call, [a, None], b, options).map(|own| Operator::Matmul(own.into()))
        })
    }
}

/// One of the products of `wt_matmul_list`. `options` is optional, and has no epilogue or indices.
#[repr(C)]
pub struct Product<'a> {
    a: Option<&'a DLTensor>,
    b: Option<&'a DLTensor>,
    options: Option<&'a MatmulOptions<'a>>,
    d: Option<&'a DLTensor>,
}

/// `count` products of any sizes, as one launch. None may use what another writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_matmul_list(
    context: Option<&Context>,
    products: *const Product<'_>,
    count: usize,
) -> Status {
    if count == 0 || products.is_null() {
        return report(|| required("the list", (count == 0).then_some(&())).copied());
    }
    unsafe {
        let products = slice::from_raw_parts(products, count);
        call(context, products[0].d, |call| {
            let (mut list, mut later) = (vec![], vec![]);
            for &Product { a, b, options, d } in products {
                let b = Factor::Dense(call.read("B", b)?);
                let own = matmul(call, [a, None], b, options)?;
                if !list.is_empty() {
                    later.push(call.write(required("D", d)?, own.reads_output())?);
                }
                list.push(own);
            }
            Ok(Operator::Matmuls(list, later))
        })
    }
}

/// `A W^T`, for N x K weights. If A is float8_e4m3fn, `a_scales` has those of its blocks, as from
/// `wt_quantize`. Otherwise that is null. `options` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_matmul_quantized(
    context: Option<&Context>,
    a: Option<&DLTensor>,
    a_scales: Option<&DLTensor>,
    weights: Option<&Weights>,
    options: Option<&MatmulOptions<'_>>,
    d: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, d, |call| {
            let own = matmul(call, [a, a_scales], factor(weights)?, options)?;
            Ok(Operator::Matmul(own.into()))
        })
    }
}

unsafe fn matmul(
    call: &mut Call<'_>,
    [a, a_scales]: [Option<&DLTensor>; 2],
    b: Factor,
    options: Option<&MatmulOptions<'_>>,
) -> Result<Matmul> {
    unsafe {
        let own = or_zeros(options, |own| own.reserved)?;
        let [alpha, beta] = [own.alpha, own.beta]
            .map(|given| given.map_or(1.0.into(), |x| Complex::new(x.re, x.im)));
        let reduced = text(own.reduction)?.map(reduction).transpose()?;
        Ok(Matmul {
            a: call.read("A", a)?,
            b,
            a_scales: call.optional(a_scales)?,
            irregular: Irregular {
                ends: call.optional(own.ends)?,
                zero_rest: own.zero_rest,
                gather: call.optional(own.gather)?,
                scatter: call.optional(own.scatter)?,
                triangle: text(own.triangle)?.map(triangle).transpose()?,
                mirrored: own.mirrored,
            },
            c: call.optional(own.c)?,
            bias: call.optional(own.bias)?,
            alpha,
            beta,
            activation: text(own.activation)?.map(str::parse).transpose()?,
            gated: own.gated,
            epilogue: call.expression(own.epilogue)?,
            reduction: reduced.map(|reduced| (reduced, own.reduce_columns)),
            indices: own.indices.map(|indices| call.write(indices, false)).transpose()?,
            conjugates: own.conjugate,
            rounding: text(own.rounding)?.map(rounding).transpose()?.unwrap_or_default(),
            precision: text(own.precision)?.map(precision).transpose()?.unwrap_or_default(),
            kernel: text(own.kernel)?.map(str::parse).transpose()?,
            split_k: Some(own.split_k).filter(|&slices| slices > 0),
            batch_invariant: own.batch_invariant,
        })
    }
}
