"""Matrix products."""

from collections.abc import Sequence
from typing import Any

from . import _repeats
from ._call import Call, Workspace
from ._device import DeviceLike, kept, resolve
from ._expr import Expr
from ._frameworks import framework_of
from ._inference import ended, result_type
from ._native import Array, Operator, Weights
from ._quantized import Quantized
from ._recording import current_taker
from ._tensor import Tensor
from ._values import FLOATS, RESULTS, Shape, broadcast, count, pair


def matmul(
    a: Any,
    b: Any,
    *,
    a_scales: Any = None,
    bias: Any = None,
    activation: str | None = None,
    alpha: complex = 1,
    c: Any = None,
    beta: complex = 1,
    dtype: Any = None,
    epilogue: Expr | None = None,
    gated: bool = False,
    triangle: str | None = None,
    mirrored: bool = False,
    conjugate: tuple[bool, bool] = (False, False),
    rounding: str = "nearest_even",
    precision: str = "full",
    kernel: str | None = None,
    split_k: int | None = None,
    batch_invariant: bool = False,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """`epilogue(activation(alpha * a @ b + beta * c + bias))`, in one kernel.

    Shapes are as in `numpy.matmul`: batches broadcast, and a vector is a row or a column.

    Args:
        a: The left factor, with any strides.
        b: The right one, of the same type. Integers may differ in sign, and FP8s in format, and a
            float may meet a narrower type. It may be the transpose of `Quantized` weights.
        a_scales: Those of an `a` that is in blocks of FP8, from `quantize`.
        bias: Is broadcast against the result.
        activation: `"relu"`, `"gelu"`, `"gelu_tanh"`, `"silu"`, `"sigmoid"` or `"tanh"`.
        alpha: With 0, the factors are not read.
        c: Is broadcast too, and may be `out`.
        beta: Scales `c`. With 0, that is not read.
        dtype: By default the factors', and bfloat16 for FP8. Integers give int32, or float32 if a
            float is involved.
        epilogue: An expression, in which `acc()` is the result of all the above.
        gated: Multiplies the activation of each even column by the odd one after it, as in
            SwiGLU. The result has half as many.
        triangle: `"lower"` or `"upper"`: computes only that, and leaves the rest of `out` as it is.
        mirrored: Computes one triangle, and fills the other from it. The result is exactly
            symmetric, or Hermitian if one factor is conjugated.
        conjugate: Whether `a` and `b` are each conjugated.
        rounding: `"nearest_even"` or `"toward_zero"`.
        precision: `"full"`, or allows `"tf32"`, `"f16_accumulation"`, `"split_f32"` or
            `"scaled_bf16"`.
        kernel: A kernel's name, in place of the one that would be selected.
        split_k: Into how many slices the sum is split, likewise.
        batch_invariant: Gives each row the same bits, whatever the other rows.
        device: Where it runs.
        out: Where the result is stored.
    """
    slices = None if split_k is None else count("split_k", split_k, 2**32)
    settings = conjugate, rounding, precision, kernel, slices, batch_invariant
    is_plain = c is None and dtype is None and epilogue is None and a_scales is None and not gated
    if triangle is not None and not mirrored and out is None:
        raise ValueError("a triangle leaves the rest of `out` as it is: give `out`, or `mirrored`")
    if is_plain and device is None and triangle is None and not mirrored:
        result = _directly(a, b, bias, out, alpha, activation, settings)
        if result is not None:
            return result
    call, x, y, types = _factors(device, a, b, a_scales, bias, c, epilogue, out)
    terms = [] if epilogue is None else call.terms(epilogue)
    if c is not None or bias is not None:
        c, bias = call.optional(c), call.optional(bias)
    operator = Operator.matmul(x, y, c, bias, alpha, beta, activation, gated, terms, *settings)
    if a_scales is not None:
        operator = operator.scaled(call.read(a_scales))
    if triangle is not None or mirrored:
        operator = operator.halved(triangle or "lower", mirrored)
    default = result_type(types, [alpha, beta] if c else [alpha], activation, (c, bias), terms)
    keeps = triangle is not None and not mirrored
    output = call.result(out, _shape(x, y, gated), dtype, default, terms, keeps=keeps)
    return call.finish(operator, output)[0]


def grouped_matmul(
    a: Any,
    b: Any,
    ends: Any,
    *,
    gather: Any = None,
    scatter: Any = None,
    a_scales: Any = None,
    bias: Any = None,
    activation: str | None = None,
    gated: bool = False,
    epilogue: Expr | None = None,
    dtype: Any = None,
    precision: str = "full",
    batch_invariant: bool = False,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """Multiplies each group of rows of `a` by its own matrix of `b`, as for a mixture of experts.

    Rows past the last end are zeros in a new result, and stay as they are in `out`. The other
    arguments are as for `matmul`.

    Args:
        a: `[rows, K]`.
        b: `[groups, K, N]`, or the transpose of `Quantized` weights of `[groups * N, K]`.
        ends: Where each group's rows end. They are read on the device.
        gather: The row of `a` for each of the product's. One that `a` lacks gives zeros.
        scatter: The row of `out` that each goes to. One that `out` lacks is skipped.
        bias: `[groups, N]`, or anything that broadcasts to `[groups, 1, N]`.
    """
    call, x, y, types = _factors(device, a, b, ends, gather, scatter, a_scales, bias, epilogue, out)
    # They must outlive the call.
    indices = [call.narrowed(own) for own in (ends, gather, scatter)]
    limits, rows = call.read(indices[0]), [call.optional(own) for own in indices[1:]]
    if len(x.shape) != 2 or len(limits.shape) != 1 or any(r and len(r.shape) != 1 for r in rows):
        raise ValueError("`a` must be a matrix, and `ends`, `gather` and `scatter` vectors")
    if scatter is not None and out is None:
        raise ValueError("`scatter` names rows of `out`, which is not given")
    terms, added, (groups,) = call.terms(epilogue), call.optional(bias), limits.shape
    if added and len(added.shape) == 2:
        added = added.reshape((added.shape[0], 1, added.shape[1]))
    settings = (False, False), "nearest_even", precision, None, None, batch_invariant
    operator = Operator.matmul(x, y, None, added, 1, 1, activation, gated, terms, *settings)
    if a_scales is not None:
        operator = operator.scaled(call.read(a_scales))
    columns = y.shape[0] // max(groups, 1) if type(y) is Weights else _shape(x, y, False)[-1]
    count = out.shape[0] if scatter is not None else (rows[0] or x).shape[0]
    default = result_type(types, [], activation, (added,), terms)
    output = call.result(out, (count, columns // (1 + gated)), dtype, default, terms, keeps=True)
    return call.finish(operator.grouped(limits, out is None, rows), output)[0]


def matmul_list(
    a: Sequence[Any],
    b: Sequence[Any],
    *,
    alpha: complex = 1,
    dtype: Any = None,
    precision: str = "full",
    device: DeviceLike = None,
    out: Sequence[Any] | None = None,
) -> list[Any]:
    """`[alpha * x @ y for x, y in zip(a, b)]` as one launch, for dense factors of any sizes.

    No product may use what another writes. Where only M differs, `grouped_matmul` is quicker.
    """
    lefts, rights = list(a), list(b)
    outs = [None] * len(lefts) if out is None else list(out)
    if not len(lefts) == len(rights) == len(outs):
        raise ValueError("`a`, `b` and `out` must be equally long")
    if not lefts:
        return []
    call, products, outputs = Call(device, *lefts, *rights, *outs), [], []
    settings = (False, False), "nearest_even", precision, None, None, False
    for x, y, own in zip(map(call.read, lefts), map(call.read, rights), outs, strict=True):
        default = result_type(_wider(x.dtype, y.dtype), [alpha], None, (), [])
        outputs.append(call.result(own, _shape(x, y, False), dtype, default))
        products.append(Operator.matmul(x, y, None, None, alpha, 1, None, False, [], *settings))
    return call.finish(Operator.matmuls(products, outputs[1:]), outputs[0])


def matmul_reduce(
    a: Any,
    b: Any,
    reduction: str,
    *,
    axis: int = -1,
    return_indices: bool = False,
    epilogue: Expr | None = None,
    dtype: Any = None,
    precision: str = "full",
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """Reduces `epilogue(a @ b)` along its rows, or with `axis=-2` its columns, and never stores it.

    `reduction` is `"sum"`, `"mean"`, `"max"` or `"min"`. With `return_indices`, the last two give
    `(values, indices)`, and `out` is such a pair. Narrow floats give float32 by default.
    """
    if axis not in (-1, -2):
        raise ValueError(f"a product is reduced along axis -1 or -2, not {axis}")
    values, places = pair(out) if return_indices else (out, None)
    call, x, y, types = _factors(device, a, b, epilogue, values, places)
    whole = _shape(x, y, False)
    shape = whole[:-1] if axis == -1 else whole[:-2] + whole[-1:]
    is_whole = types not in FLOATS and reduction != "mean"
    own, terms = "i32" if is_whole else "f64" if types == "f64" else "f32", call.terms(epilogue)
    output = call.result(values, shape, dtype, ended(own, terms))
    indices = call.result(places, shape, "i32", "i32") if return_indices else None
    settings = (False, False), "nearest_even", precision, None, None, False
    product = Operator.matmul(x, y, None, None, 1, 1, None, False, terms, *settings)
    results = call.finish(product.reduced(reduction, axis == -2, indices), output)
    return tuple(results) if return_indices else results[0]


def _factors(
    device: DeviceLike, a: Any, b: Any, *others: Any
) -> tuple[Call, Array, Array | Weights, str]:
    """The call, the factors on its device, and the type that they are multiplied as."""
    if type(a) is Quantized:
        raise TypeError("quantised weights are the second factor: use matmul(x, w.T)")
    if type(b) is Quantized:
        call = Call(resolve(device, b._device), a, *others)
        x = call.read(a)
        return call, x, b._on(call.device, True), x.dtype
    call = Call(device, a, b, *others)
    x, y = call.read(a), call.read(b)
    return call, x, y, _wider(x.dtype, y.dtype)


def _wider(a: str, b: str) -> str:
    return (
        b
        if a != b and b in FLOATS and (a not in FLOATS or FLOATS.index(b) > FLOATS.index(a))
        else a
    )


def _directly(
    a: Any, b: Any, bias: Any, out: Any, alpha: complex, activation: str | None, settings: Any
) -> Any:
    """What `Call` does for floats of one framework on one card, but sooner. Otherwise None."""
    if type(a) in (Tensor, Quantized) or current_taker():
        return None
    framework, result = framework_of(a), out
    identify = framework.identify
    inputs = identify(a), identify(b), bias is None or identify(bias)
    key = (
        (inputs, alpha, activation, settings)
        if all(inputs) and type(alpha) in (int, float)
        else None
    )
    if outline := _repeats.kept.get(key):
        if out is None:
            result = framework.empty(outline.shape, outline.dtype, outline.card)
        if _repeats.run_again(framework, outline, result):
            if out is not None:
                framework.note_write(out)
            return result

    card = framework.card(a)
    if card is None or (stream := framework.stream(card)) is None:
        return None
    for other in (None if type(b) is Quantized else b, bias, out):
        if other is None:
            continue
        if framework_of(other) is not framework or framework.card(other) != card:
            return None
    device, export = resolve(None, card), framework.export
    x = export(a, None).on(device)
    if type(b) is not Quantized:
        dense = export(b, None).on(device)
        y: Array | Weights = dense
        dtype = RESULTS[_wider(x.dtype, dense.dtype)]
    elif b._device is device:
        y, dtype = b._on(device, True), RESULTS[x.dtype]
    else:
        return None
    outline = outline or _repeats.Outline(_shape(x, y, False), dtype, card)
    if dtype == "i32" or (out is not None and out.shape != outline.shape):
        return None
    added = None if bias is None else export(bias, None).on(device)
    operator = Operator.matmul(x, y, None, added, alpha, 1, activation, False, (), *settings)
    if result is None:
        result = framework.empty(outline.shape, dtype, card)
    output = (export if out is None else framework.export_to_write)(result, None).on(device)
    kept.add(device)
    workspace = Workspace(framework, device)
    launch = operator.run(output, stream, workspace)
    if key and (own := identify(result)):
        _repeats.keep(key, outline)
        _repeats.keep_launch(framework, (outline, own), workspace.array, launch)
    return result


def _shape(x: Array, y: Array | Weights, gated: bool) -> Shape:
    a, b = x.shape, y.shape[::-1] if type(y) is Weights else y.shape
    if not a or not b:
        raise ValueError("a factor has no axes: multiply by a number with `alpha`")
    columns = () if len(b) == 1 else (b[-1] // 2 if gated else b[-1],)
    if len(b) <= 2:
        return a[:-1] + columns
    return broadcast(a[:-2], b[:-2]) + a[-2:-1] + columns
