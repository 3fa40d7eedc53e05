//! The operators between products. Each enqueues its work and returns, unless an output is on the host.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each relies on the header's one rule")]

use std::ffi::c_char;

use dlpark::ffi::DLTensor;
use warptile::Rounding;
use warptile_bindings::{Factor, Operator, named};

use crate::{
    call::call,
    context::Context,
    expr::Expr,
    or_zeros, required,
    status::Status,
    text,
    weights::{Weights, factor},
};

/// Every pointer is optional.
#[repr(C)]
pub struct NormOptions<'a> {
    weight: Option<&'a DLTensor>,
    bias: Option<&'a DLTensor>,
    /// The input is first added to this, and what it then holds is normalized.
    residual: Option<&'a DLTensor>,
    epilogue: Option<&'a Expr<'a>>,
    /// Room for later options. Leave it zero.
    reserved: [u64; 8],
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
    unsafe {
        call(context, output, |call| {
            let kind = required("the kind of norm", text(kind)?)?;
            let own = or_zeros(options, |own| own.reserved)?;
            Ok(Operator::Norm {
                centers: named("norm", kind, &[("rms", false), ("layer", true)])?,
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

/// `output[.., i, :] = table[.., indices[.., i], :]`, or zeros where an index is out of range.
/// `epilogue` is optional.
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

/// As `wt_gather`, from a table of quantised weights.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_gather_quantized(
    context: Option<&Context>,
    weights: Option<&Weights>,
    indices: Option<&DLTensor>,
    epilogue: Option<&Expr<'_>>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |call| {
            let (table, indices) = (factor(weights)?, call.read("indices", indices)?);
            Ok(Operator::Gather { table, indices, epilogue: call.expression(epilogue)? })
        })
    }
}

/// Decodes every weight into an N x K output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_dequantize(
    context: Option<&Context>,
    weights: Option<&Weights>,
    output: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, output, |_| {
            Ok(Operator::Dequantize(required("the weights", weights)?.0.clone()))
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

/// `table[.., indices[.., i], :] = rows[.., i, :]`. An index that is out of range is skipped.
/// `epilogue` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_scatter(
    context: Option<&Context>,
    rows: Option<&DLTensor>,
    indices: Option<&DLTensor>,
    epilogue: Option<&Expr<'_>>,
    table: Option<&DLTensor>,
) -> Status {
    unsafe {
        call(context, table, |call| {
            let (rows, indices) = (call.read("rows", rows)?, call.read("indices", indices)?);
            Ok(Operator::Scatter { rows, indices, epilogue: call.expression(epilogue)? })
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
