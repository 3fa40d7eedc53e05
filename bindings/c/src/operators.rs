//! The operators. Each enqueues its work and returns, unless an output is on the host.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each relies on the header's one rule")]

use std::{ffi::c_char, ptr, slice};

use dlpark::ffi::DLTensor;
use warptile::{Complex, Result, Rounding};
use warptile_bindings::{
    Factor, Irregular, Matmul, Operator, ensure, precision, reduction, rounding, triangle,
};

use crate::{
    call::{Call, call},
    context::Context,
    expr::Expr,
    required,
    status::{Status, report},
    text,
    weights::Weights,
};

/// `D = epilogue(activation(alpha A B + beta C + bias))`. Start from `wt_matmul_defaults()`.
/// Every pointer is optional.
#[repr(C)]
pub struct MatmulOptions<'a> {
    /// The real part, then the imaginary one.
    alpha: [f64; 2],
    /// Likewise. It scales `c`, which may be D.
    beta: [f64; 2],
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
}

/// Every pointer is optional.
#[repr(C)]
pub struct NormOptions<'a> {
    weight: Option<&'a DLTensor>,
    bias: Option<&'a DLTensor>,
    /// The input is first added to this, and what it then holds is normalized.
    residual: Option<&'a DLTensor>,
    epilogue: Option<&'a Expr<'a>>,
}

/// The options of a plain product.
#[unsafe(no_mangle)]
pub extern "C" fn wt_matmul_defaults() -> MatmulOptions<'static> {
    MatmulOptions {
        alpha: [1.0, 0.0],
        beta: [1.0, 0.0],
        c: None,
        bias: None,
        activation: ptr::null(),
        gated: false,
        epilogue: None,
        reduction: ptr::null(),
        reduce_columns: false,
        indices: None,
        ends: None,
        gather: None,
        scatter: None,
        triangle: ptr::null(),
        mirrored: false,
        conjugate: [false; 2],
        rounding: ptr::null(),
        precision: ptr::null(),
        kernel: ptr::null(),
        split_k: 0,
        batch_invariant: false,
    }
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

fn factor(weights: Option<&Weights>) -> Result<Factor> {
    Ok(Factor::Quantized(required("the weights", weights)?.0.clone()))
}

unsafe fn matmul(
    call: &mut Call<'_>,
    [a, a_scales]: [Option<&DLTensor>; 2],
    b: Factor,
    options: Option<&MatmulOptions<'_>>,
) -> Result<Matmul> {
    let defaults = wt_matmul_defaults();
    let own = options.unwrap_or(&defaults);
    let [alpha, beta] = [own.alpha, own.beta].map(|[re, im]| Complex::new(re, im));
    unsafe {
        let reduced = text(own.reduction)?.map(reduction).transpose()?;
        Ok(Matmul {
            a: call.read("A", a)?,
            b,
            a_scales: call.optional(a_scales)?,
            irregular: Irregular {
                ends: call.optional(own.ends)?,
                zero_rest: false,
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

/// Copies and converts `source`, which is broadcast. This also uploads and downloads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_copy(
    context: Option<&Context>,
    source: Option<&DLTensor>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |call| {
            Ok(Operator::Copy(call.read("the source", source)?, Rounding::NearestEven))
        })
    }
}

/// Stores `input` in each element of `output`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_map(
    context: Option<&Context>,
    input: Option<&Expr<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe { call(context, output, |call| call.expression(input).map(Operator::Map)) }
}

/// Softmax along the last axis. Minus infinity masks an element. `epilogue` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_softmax(
    context: Option<&Context>,
    input: Option<&Expr<'_>>,
    epilogue: Option<&Expr<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |call| {
            let (input, epilogue) = (call.expression(input)?, call.expression(epilogue)?);
            Ok(Operator::Softmax { input, epilogue })
        })
    }
}

/// The norm that `kind` names, "rms" or "layer", along the last axis. `options` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_norm(
    context: Option<&Context>,
    kind: *const c_char,
    input: Option<&Expr<'_>>,
    epsilon: f64,
    options: Option<&NormOptions<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    let none = NormOptions { weight: None, bias: None, residual: None, epilogue: None };
    let own = options.unwrap_or(&none);
    unsafe {
        call(context, output, |call| {
            let kind = required("the kind of norm", text(kind)?)?;
            let is_known = ["rms", "layer"].contains(&kind);
            ensure!(is_known, InvalidProblem, "unknown norm {kind:?}: the choices are rms, layer");
            Ok(Operator::Norm {
                centers: kind == "layer",
                input: call.expression(input)?,
                epsilon,
                weight: call.optional(own.weight)?,
                bias: call.optional(own.bias)?,
                residual: own.residual.map(|residual| call.write(residual, true)).transpose()?,
                epilogue: call.expression(own.epilogue)?,
            })
        })
    }
}

/// Each row's "sum", "mean", "max", "min", "argmax" or "argmin". `epilogue` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_reduce(
    context: Option<&Context>,
    reduction: *const c_char,
    input: Option<&Expr<'_>>,
    epilogue: Option<&Expr<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |call| {
            let name = required("the reduction", text(reduction)?)?.into();
            let (input, epilogue) = (call.expression(input)?, call.expression(epilogue)?);
            Ok(Operator::Reduce { name, input, epilogue })
        })
    }
}

/// Each row's `k` largest or smallest elements, best first, and their columns as int32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_topk(
    context: Option<&Context>,
    input: Option<&Expr<'_>>,
    k: usize,
    largest: bool,
    values: Option<&DLTensor>,
    indices: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, values, |call| {
            let indices = call.write(required("the output of indices", indices)?, false)?;
            Ok(Operator::TopK { input: call.expression(input)?, k, largest, indices })
        })
    }
}

/// `output[.., i, :] = table[.., indices[.., i], :]`, or zeros for no row. `epilogue` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_gather(
    context: Option<&Context>,
    table: Option<&DLTensor>,
    indices: Option<&DLTensor>,
    epilogue: Option<&Expr<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |call| {
            let (table, indices) = (call.read("the table", table)?, call.read("indices", indices)?);
            Ok(Operator::Gather {
                table: Factor::Dense(table),
                indices,
                epilogue: call.expression(epilogue)?,
            })
        })
    }
}

/// The same of quantised weights. With no `indices`, it gives all their rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_gather_quantized(
    context: Option<&Context>,
    weights: Option<&Weights>,
    indices: Option<&DLTensor>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |call| match call.optional(indices)? {
            Some(indices) => Ok(Operator::Gather {
                table: factor(weights)?,
                indices,
                epilogue: call.expression(None)?,
            }),
            None => Ok(Operator::Dequantize(required("the weights", weights)?.0.clone())),
        })
    }
}

/// Rounds floats to float8_e4m3fn `codes`, with a float32 scale for each 128 elements of a row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_quantize(
    context: Option<&Context>,
    input: Option<&DLTensor>,
    codes: Option<&DLTensor>,
    scales: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, codes, |call| {
            let scales = call.write(required("the output of scales", scales)?, false)?;
            Ok(Operator::Quantize { input: call.read("the input", input)?, scales })
        })
    }
}

/// `table[.., indices[.., i], :] = rows[.., i, :]`. An index that is no row is skipped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_scatter(
    context: Option<&Context>,
    rows: Option<&DLTensor>,
    indices: Option<&DLTensor>,
    table: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, table, |call| {
            let (rows, indices) = (call.read("rows", rows)?, call.read("indices", indices)?);
            Ok(Operator::Scatter { rows, indices })
        })
    }
}

/// Sorts `[tokens, k]` choices of experts into the rows of a grouped product. The outputs are int32:
/// where each expert's rows end, each row's token to gather, and each choice's row to combine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_route(
    context: Option<&Context>,
    choices: Option<&DLTensor>,
    ends: Option<&DLTensor>,
    tokens: Option<&DLTensor>,
    rows: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, tokens, |call| {
            let ends = call.write(required("the output of ends", ends)?, false)?;
            let rows = call.write(required("the output of rows", rows)?, false)?;
            Ok(Operator::Route { choices: call.read("choices", choices)?, ends, rows })
        })
    }
}

/// `output[.., i, :]` is the sum over j of `weights[.., i, j] * table[.., indices[.., i, j], :]`. An
/// index that is no row adds nothing. `epilogue` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_combine(
    context: Option<&Context>,
    table: Option<&DLTensor>,
    indices: Option<&DLTensor>,
    weights: Option<&DLTensor>,
    epilogue: Option<&Expr<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |call| {
            Ok(Operator::Combine {
                table: call.read("the table", table)?,
                indices: call.read("indices", indices)?,
                weights: call.read("weights", weights)?,
                epilogue: call.expression(epilogue)?,
            })
        })
    }
}
