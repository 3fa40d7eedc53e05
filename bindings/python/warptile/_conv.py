"""Convolution and pooling, in PyTorch's axes. The library has the channels last."""

from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias

from ._call import Call
from ._device import DeviceLike
from ._expr import Expr
from ._inference import as_float, ended, result_type
from ._native import Array, Operator
from ._values import Shape, ShapeLike, Terms, count, integers

Padding: TypeAlias = str | int | Sequence[int | tuple[int, int]]


def conv(
    x: Any,
    w: Any,
    *,
    bias: Any = None,
    stride: ShapeLike = 1,
    padding: Padding = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
    transposed: bool = False,
    output_padding: ShapeLike = 0,
    activation: str | None = None,
    epilogue: Expr | None = None,
    precision: str = "full",
    kernel: str | None = None,
    split_k: int | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """`activation(convolution(x, w) + bias)` in one, two or three dimensions, as PyTorch has it.

    It is fastest with the channels last in memory, and a new result lies as `x` does.

    Args:
        x: `[batch, channels, ...]` of float16, bfloat16, float32, int8 or uint8, with any strides.
        w: `[filters, channels // groups, ...]`, or if `transposed`,
            `[channels, filters // groups, ...]`.
        bias: One element for each filter.
        stride: One number, or one for each spatial axis.
        padding: The same, where each may be `(before, after)`. Or `"valid"` for none, or `"same"`
            for a result of `ceil(size / stride)`, with any odd pixel after the image.
        dilation: As `stride`.
        groups: Into how many the channels and the filters are cut.
        transposed: Gives the adjoint, as `conv_transpose2d` and its like do.
        output_padding: The further pixels of a transposed result.
        activation: As for `matmul`.
        epilogue: An expression, in which `acc()` is the result. Its arrays have the result's axes,
            but `row()` counts along the last of those, and `column()` the channels.
        precision: As for `matmul`.
        kernel: A kernel's name, in place of the one that would be selected.
        split_k: Into how many slices each sum is split, likewise.
        dtype: By default that of `x`, or int32 for integers.
        device: Where it runs.
        out: Where the result is stored.
    """
    call = Call(device, x, w, bias, epilogue, out)
    image, filters, added = _image(call, x), call.read(w), call.optional(bias)
    rank, terms = len(image.shape), _terms(call, epilogue, image)
    if len(filters.shape) != rank:
        raise ValueError(f"x has {rank} axes, but w has the shape {filters.shape}")
    if added and len(added.shape) != 1:
        raise ValueError(f"the bias has one element for each filter, not the shape {added.shape}")
    extra = _each("output_padding", output_padding, rank)
    if not transposed and any(extra):
        raise ValueError("only a transposed convolution has an output_padding")
    if transposed and padding == "same":
        raise ValueError("a transposed convolution takes its padding in numbers")
    operator = Operator.conv(
        image,
        _channels_last(filters, rank),
        _window(image, filters.shape[2:], stride, padding, dilation),
        count("groups", groups),
        transposed,
        added,
        activation,
        terms,
        precision,
        kernel,
        None if split_k is None else count("split_k", split_k, 2**32),
    )
    shape = tuple(map(sum, zip(operator.output_shape(), (0, *extra, 0), strict=True)))
    default = result_type(image.dtype, [], activation, (added,), terms)
    return _finish(call, operator, image, shape, out, dtype, default, terms)


def max_pool(
    x: Any,
    size: ShapeLike,
    *,
    stride: ShapeLike | None = None,
    padding: Padding = 0,
    dilation: ShapeLike = 1,
    epilogue: Expr | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """The maximum of each window of `size` in `[batch, channels, ...]`. A NaN wins.

    The stride is `size` by default. The other arguments are as for `conv`.
    """
    return _pool("max", x, size, stride, padding, dilation, epilogue, dtype, device, out)


def avg_pool(
    x: Any,
    size: ShapeLike,
    *,
    stride: ShapeLike | None = None,
    padding: Padding = 0,
    count_include_pad: bool = True,
    epilogue: Expr | None = None,
    dtype: Any = None,
    device: DeviceLike = None,
    out: Any = None,
) -> Any:
    """`max_pool`, with the mean. Padding counts as zeros, unless `count_include_pad` is false."""
    name = "average" if count_include_pad else "inner_average"
    return _pool(name, x, size, stride, padding, 1, epilogue, dtype, device, out)


def _pool(
    name: str,
    x: Any,
    size: ShapeLike,
    stride: ShapeLike | None,
    padding: Padding,
    dilation: ShapeLike,
    epilogue: Expr | None,
    dtype: Any,
    device: DeviceLike,
    out: Any,
) -> Any:
    call = Call(device, x, epilogue, out)
    image = _image(call, x)
    taps, terms = _each("size", size, len(image.shape)), _terms(call, epilogue, image)
    window = _window(image, taps, taps if stride is None else stride, padding, dilation)
    operator = Operator.pool(name, image, taps, window, terms)
    default = ended(image.dtype if name == "max" else as_float(image.dtype), terms)
    return _finish(
        call, operator, image, tuple(operator.output_shape()), out, dtype, default, terms
    )


def _image(call: Call, x: Any) -> Array:
    array = call.read(x)
    if len(array.shape) < 3:
        raise ValueError(f"x has a batch, channels and spatial axes, not the shape {array.shape}")
    return _channels_last(array, len(array.shape))


def _channels_last(array: Array, rank: int) -> Array:
    """With its second axis last, once it has been broadcast to so many."""
    missing = max(rank - len(array.shape), 0)
    shape, strides = (1,) * missing + array.shape, [0] * missing + array.strides
    order = [0, *range(2, len(shape)), 1]
    return array.strided([shape[i] for i in order], [strides[i] for i in order], 0)


def _terms(call: Call, epilogue: Expr | None, image: Array) -> Terms:
    rank = len(image.shape)
    return [
        (name, operands, _channels_last(value, rank) if isinstance(value, Array) else value)
        for name, operands, value in call.terms(epilogue)
    ]


def _each(name: str, given: ShapeLike, rank: int) -> Shape:
    numbers = tuple(count(name, number) for number in integers(given))
    if len(numbers) not in (1, rank - 2):
        raise ValueError(f"{name} has {len(numbers)} numbers, but x has {rank - 2} spatial axes")
    return numbers * ((rank - 2) // len(numbers))


def _window(
    image: Array, taps: Shape, stride: ShapeLike, padding: Padding, dilation: ShapeLike
) -> list[Shape]:
    """The strides, the dilations, and the padding before and after."""
    rank = len(image.shape)
    strides, dilations = _each("stride", stride, rank), _each("dilation", dilation, rank)
    sides: Iterable[ShapeLike]
    if not isinstance(padding, str):
        sides = [padding] if isinstance(padding, SupportsIndex) else padding
    elif padding == "same":
        axes = zip(image.shape[1:-1], taps, strides, dilations, strict=True)
        totals = [max((n - 1) * d - (size - 1) % max(s, 1), 0) for size, n, s, d in axes]
        sides = [(total // 2, total - total // 2) for total in totals]
    elif padding == "valid":
        sides = [0]
    else:
        raise ValueError(f"a padding is numbers, 'same' or 'valid', not {padding!r}")
    pairs = list(map(integers, sides))
    if any(len(pair) not in (1, 2) for pair in pairs):
        raise ValueError(f"an axis's padding is a number or (before, after), not as in {padding!r}")
    ends = [_each("padding", [pair[end] for pair in pairs], rank) for end in (0, -1)]
    return [strides, dilations, *ends]


def _finish(
    call: Call,
    operator: Operator,
    image: Array,
    shape: Shape,
    out: Any,
    dtype: Any,
    default: str,
    terms: Terms,
) -> Any:
    """Runs it into a result whose `shape` has its channels last, and moves them second."""
    rank = len(shape)
    order = (0, rank - 1, *range(1, rank - 1))
    if out is not None or image.strides[-1] != 1:
        output = call.result(out, tuple(shape[axis] for axis in order), dtype, default, terms)
        return call.finish(operator, _channels_last(output, rank))[0]
    result = call.finish(operator, call.result(None, shape, dtype, default, terms))[0]
    return (result.permute if hasattr(result, "permute") else result.transpose)(order)
