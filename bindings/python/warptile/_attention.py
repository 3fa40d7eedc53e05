"""Fused attention."""

from typing import Any

from ._call import Call
from ._device import DeviceLike
from ._expr import Expr
from ._inference import ended
from ._native import Operator
from ._values import count, integers, pair


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    mask: Any = None,
    causal: bool = False,
    scale: float | None = None,
    window: int | tuple[int | None, int | None] | None = None,
    softcap: float | None = None,
    key_lengths: Any = None,
    block_table: Any = None,
    query_starts: Any = None,
    key_starts: Any = None,
    sinks: Any = None,
    top_left: bool = False,
    return_lse: bool = False,
    epilogue: Expr | None = None,
    kernel: str | None = None,
    split_keys: int | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """`softmax(scale * q @ k.mT + mask) @ v`, with no scores in memory.

    A hidden key never reaches a result, even if it is NaN. A query that sees none gives zeros.

    Args:
        q: `[batch, heads, length, width]`, of float16, bfloat16 or float32, with any strides.
        k: Likewise. It may have fewer heads, each of which serves a group of adjacent ones.
        v: As `k`, but it may have a width of its own.
        mask: An array or an expression that is broadcast to `[batch, heads, queries, keys]`. Floats
            are added to the scores. Of booleans and integers, zero hides a key.
        causal: Hides the keys after the one that a query is aligned with. The last query is aligned
            with the last key, as in FlashAttention.
        scale: By default `1 / sqrt(width)`.
        window: `(left, right)`: how many keys a query sees before its own, and after. None or -1
            hides nothing on that side. One number serves for both.
        softcap: Makes each scaled score `softcap * tanh(score / softcap)`.
        key_lengths: How many keys each sequence has.
        block_table: A row of pages for each sequence. `k` and `v` are then
            `[pages, heads, page size, width]`. A number that is no page hides its keys.
        query_starts: Where each sequence starts, and the last ends, in a packed `q` of
            `[heads, length of all, width]`.
        key_starts: The same of `k` and `v`.
        sinks: A logit for each head, which takes its share of the softmax and has no value.
        top_left: Aligns the first query with the first key instead, as PyTorch does.
        return_lse: Gives `(result, log-sum-exp)`, and `out` is such a pair. The second is float32.
        epilogue: An expression, in which `acc()` is the result.
        kernel: A kernel's name, in place of the one that would be selected.
        split_keys: Into how many slices the keys are split, likewise.
        dtype: By default that of `q`.
        device: Where it runs.
        out: Where the result is stored.
    """
    result, sums = pair(out) if return_lse else (out, None)
    indices = key_lengths, query_starts, key_starts, block_table
    call = Call(device, q, k, v, mask, sinks, *indices, epilogue, result, sums)
    inputs = call.read(q), call.read(k), call.read(v)
    if min(len(x.shape) for x in inputs) < 2:
        shapes = ", ".join(str(x.shape) for x in inputs)
        raise ValueError(f"q, k and v each need a length and a width, but they are {shapes}")
    narrowed = [call.narrowed(x) for x in (mask, *indices)]
    masking, after = call.terms(narrowed[0]), call.terms(epilogue)
    rows = inputs[0].shape[:-1]
    default = ended(inputs[0].dtype, after)
    output = call.result(result, (*rows, inputs[2].shape[-1]), dtype, default, after)
    lse = call.result(sums, rows, "f32", "f32") if return_lse else None
    attend = Operator.attention(
        inputs,
        scale,
        softcap or 0.0,
        (causal, top_left),
        _sides(window),
        masking,
        call.optional(sinks),
        lse,
        [call.optional(x) for x in narrowed[1:]],
        after,
        kernel,
        None if split_keys is None else count("split_keys", split_keys, 2**32),
    )
    results = call.finish(attend, output)
    return tuple(results) if return_lse else results[0]


def _sides(window: Any) -> tuple[int, int]:
    given = window if isinstance(window, tuple | list) else (window, window)
    sides = integers(-1 if side is None else side for side in given)
    if len(sides) != 2 or min(sides) < -1:
        raise ValueError(f"a window is (left, right), each None or -1 or more, not {window!r}")
    return min(sides[0], 2**62), min(sides[1], 2**62)
