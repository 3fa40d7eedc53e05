"""The ways to a mixture of experts, and back."""

from typing import Any

from ._call import Call
from ._device import DeviceLike
from ._expr import Expr
from ._inference import ended
from ._native import Operator
from ._values import broadcast, count


def route(choices: Any, experts: int, *, device: DeviceLike = None, out: Any = None) -> Any:
    """Sorts each token's chosen experts, `[tokens, k]`, into the rows of a `grouped_matmul`.

    It gives `(ends, tokens, rows)`, all int32, and `out` is such a triple: where each expert's rows
    end, each row's token to `gather`, and each choice's row to `combine`. A choice that names no
    expert is dropped, and its row is -1.
    """
    outputs = (None,) * 3 if out is None else out
    if not isinstance(outputs, tuple | list) or len(outputs) != 3:
        raise TypeError("`out` must be a triple: the ends, the tokens and the rows")
    call = Call(device, choices, *outputs)
    choices = call.narrowed(choices)
    chosen = call.read(choices)
    if len(chosen.shape) != 2:
        raise ValueError(f"the choices must be [tokens, k], and not of the shape {chosen.shape}")
    shapes = (count("experts", experts),), (chosen.shape[0] * chosen.shape[1],), chosen.shape
    ends, tokens, rows = (
        call.result(*own, "i32", "i32") for own in zip(outputs, shapes, strict=True)
    )
    return tuple(call.finish(Operator.route(chosen, ends, rows), tokens))


def combine(
    table: Any,
    indices: Any,
    weights: Any,
    *,
    epilogue: Expr | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """`result[..., i, :] = sum(weights[..., i, j] * table[..., indices[..., i, j], :] for j)`.

    The terms are added in order. An index that is no row of the table adds nothing.
    """
    call = Call(device, table, indices, weights, epilogue, out)
    indices = call.narrowed(indices)
    rows, places, after = call.read(table), call.read(indices), call.terms(epilogue)
    if min(len(rows.shape), len(places.shape)) < 2:
        raise ValueError(
            f"the table and the indices are {rows.shape} and {places.shape}, not matrices"
        )
    shape = (*broadcast(rows.shape[:-2], places.shape[:-2]), places.shape[-2], rows.shape[-1])
    output = call.result(out, shape, dtype, ended(rows.dtype, after), after)
    return call.finish(Operator.combine(rows, places, call.read(weights), after), output)[0]
