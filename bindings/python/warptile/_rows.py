"""The operators between the products. An input `x` may be an array or an expression."""

from typing import Any

from ._call import Call
from ._device import DeviceLike, resolve
from ._expr import Expr, load
from ._inference import as_float, ended, type_of
from ._native import Array, Operator, Weights
from ._quantized import Quantized
from ._values import FLOATS, RESULTS, Shape, Terms, broadcast, count, element_type, pair


def copy(
    x: Any,
    *,
    dtype: Any = None,
    rounding: str = "nearest_even",
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """Converts an array on the device, or broadcasts it into `out`. Values are rounded.

    Integers saturate.
    """
    call = Call(device, x, out)
    wanted = getattr(out, "dtype", None) if dtype is None else dtype
    if wanted is not None and element_type(wanted) not in FLOATS:
        x = call.narrowed(x)
    source = call.read(x)
    output = call.result(out, _or_out(source.shape, out), dtype, source.dtype)
    return call.finish(Operator.copy(source, rounding), output)[0]


def evaluate(x: Any, *, dtype: Any = None, device: DeviceLike = None, out: Any = None) -> Any:
    """The value of an expression, in one kernel.

    Its arrays are broadcast together, or to `out`. By default the result has the widest of their
    float types; with none it is int32, or float32 if the expression makes floats.
    """
    call = Call(device, load(x), out)
    terms = call.terms(load(x))
    output = call.result(out, _or_out(_shape(terms), out), dtype, type_of(terms), terms)
    return call.finish(Operator.map(terms), output)[0]


def softmax(
    x: Any,
    *,
    epilogue: Expr | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """Softmax along the last axis. Minus infinity masks an element; a masked row gives zeros."""
    call = Call(device, x, epilogue, out)
    terms, after = call.terms(load(x)), call.terms(epilogue)
    output = call.result(
        out,
        _or_out(_shape(terms), out),
        dtype,
        ended(as_float(type_of(terms)), after),
        terms,
        after,
    )
    return call.finish(Operator.softmax(terms, after), output)[0]


def rms_norm(
    x: Any,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    residual: Any = None,
    epilogue: Expr | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight`, along the last axis.

    With `residual`, `x` is first added to that array in place, and the sum is normalized.
    """
    return _norm(False, x, weight, None, eps, residual, epilogue, dtype, device, out)


def layer_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    residual: Any = None,
    epilogue: Expr | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """`(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias`. See `rms_norm` for `residual`."""
    return _norm(True, x, weight, bias, eps, residual, epilogue, dtype, device, out)


def reduce(
    x: Any,
    reduction: str,
    *,
    epilogue: Expr | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """The `"sum"`, `"mean"`, `"max"`, `"min"`, `"argmax"` or `"argmin"` along the last axis.

    The result lacks that axis. Indices are int32, and of the first among equals.
    """
    call = Call(device, x, epilogue, out)
    terms, after = call.terms(load(x)), call.terms(epilogue)
    own = type_of(terms)
    own = {"argmax": "i32", "argmin": "i32", "mean": as_float(own), "sum": RESULTS[own]}.get(
        reduction, own
    )
    output = call.result(out, _shape(terms)[:-1], dtype, ended(own, after), after)
    return call.finish(Operator.reduce(reduction, terms, after), output)[0]


def topk(
    x: Any,
    k: int,
    *,
    largest: bool = True,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> tuple[Any, Any]:
    """The `k` largest or smallest along the last axis, best first, as `(values, indices)`.

    Indices are int32. Equals keep their order, and NaN is larger than any number. `out` is a pair.
    """
    values, places = pair(out)
    call = Call(device, x, values, places)
    terms = call.terms(load(x))
    whole, k = _shape(terms), count("k", k)
    if not whole or k > whole[-1]:
        raise ValueError(f"an input of the shape {whole} has no top {k}")
    output = call.result(values, (*whole[:-1], k), dtype, type_of(terms))
    indices = call.result(places, output.shape, "i32", "i32")
    first, second = call.finish(Operator.topk(terms, k, largest, indices), output)
    return first, second


def gather(
    table: Any,
    indices: Any,
    *,
    epilogue: Expr | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """`result[..., i, :] = table[..., indices[..., i], :]`, as for an embedding.

    An index that is no row of the table, as a negative one is not, gives zeros. The table may be
    `Quantized`: the result is then of the indices' kind, and float32 by default.
    """
    rows: Array | Weights
    if type(table) is Quantized:
        call = Call(resolve(device, table._device), indices, epilogue, out)
        rows, own = table._on(call.device, False), "f32"
    else:
        call = Call(device, table, indices, epilogue, out)
        rows = call.read(table)
        own = rows.dtype
    indices = call.narrowed(indices)
    places, after = call.read(indices), call.terms(epilogue)
    if len(rows.shape) < 2:
        raise ValueError(f"a table has rows and columns, and not the shape {rows.shape}")
    batch = broadcast(rows.shape[:-2], places.shape[:-1])
    picked = places.shape[-1:] or (1,) * bool(batch)
    output = call.result(out, batch + picked + rows.shape[-1:], dtype, ended(own, after), after)
    return call.finish(Operator.gather(rows, places, after), output)[0]


def scatter(
    rows: Any, indices: Any, *, epilogue: Expr | None = None, device: DeviceLike = None, out: Any
) -> Any:
    """`out[..., indices[..., i], :] = rows[..., i, :]`, as for a cache of keys. It gives `out`.

    An index that is no row of `out` is skipped. A row that is named twice gets no set values. In
    `epilogue`, `acc()` is the element of `rows`, and arrays are broadcast against `rows`.
    """
    call = Call(device, out, rows, indices, epilogue)
    indices = call.narrowed(indices)
    operator = Operator.scatter(call.read(rows), call.read(indices), call.terms(epilogue))
    call.finish(operator, call.write(out, True))
    return out


def _norm(
    centers: bool,
    x: Any,
    weight: Any,
    bias: Any,
    eps: float,
    residual: Any,
    epilogue: Expr | None,
    dtype: Any,
    device: DeviceLike,
    out: Any,
) -> Any:
    call = Call(device, x, weight, bias, residual, epilogue, out)
    terms, after = call.terms(load(x)), call.terms(epilogue)
    sums = None if residual is None else call.write(residual, True)
    shape = _or_out(broadcast(_shape(terms), sums.shape if sums else ()), out)
    scales = call.optional(weight), call.optional(bias)
    operator = Operator.norm(centers, terms, eps, *scales, sums, after)
    return call.finish(
        operator,
        call.result(out, shape, dtype, ended(as_float(type_of(terms)), after), terms, after),
    )[0]


def _or_out(shape: Shape, out: Any) -> Shape:
    """That of `out`, for an operator whose input is broadcast to its output."""
    return tuple(getattr(out, "shape", shape))


def _shape(terms: Terms) -> Shape:
    return broadcast(*(value.shape for _, _, value in terms if isinstance(value, Array)))
