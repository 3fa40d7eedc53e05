"""Types, shapes and counts, as Python's users give them and as the library takes them."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
# An expression's steps: a function's name, its operands' numbers, and an array, number or type.
Terms: TypeAlias = list[tuple[str, list[int], Any]]
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

# NumPy's and PyTorch's name for each of our types.
NAMES = {
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "cf32": "complex64",
    "cf64": "complex128",
    "b1": "bit",
    "i4": "int4",
    "u4": "uint4",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "i32": "int32",
}
OURS = {name: own for own, name in NAMES.items()} | {own: own for own in NAMES}
# From the narrowest up.
FLOATS = tuple(NAMES)[:8]
# The type that a result of operands of each type has by default.
RESULTS = {own: own if own in FLOATS else "i32" for own in NAMES} | {"e4m3": "bf16", "e5m2": "bf16"}


def element_type(dtype: Any) -> str:
    """Our name for a type that is given by name, or as any framework has it."""
    name = str(dtype).removeprefix("torch.")
    if name not in OURS and not isinstance(dtype, str):
        name = np.dtype(dtype).name if isinstance(dtype, type) else name
    if name not in OURS:
        raise TypeError(f"there is no type {name!r}: the types are {', '.join(NAMES.values())}")
    return OURS[name]


def count(name: str, value: SupportsIndex, limit: int = 2**63) -> int:
    """A number that the library takes as unsigned. An error calls it `name`."""
    number = operator.index(value)
    if not 0 <= number < limit:
        raise ValueError(f"{name} must be from 0 to {limit - 1}, not {number}")
    return number


def integers(given: ShapeLike) -> Shape:
    """One integer or several, as a tuple."""
    return tuple(map(operator.index, given if isinstance(given, Iterable) else [given]))


def broadcast(*shapes: Shape) -> Shape:
    """What they broadcast to, by NumPy's rule."""
    distinct = {shape for shape in shapes if shape}
    return np.broadcast_shapes(*shapes) if len(distinct) > 1 else next(iter(distinct), ())


def pair(out: Any) -> tuple[Any, Any]:
    """The `out` of an operator with two results."""
    if out is not None and not (isinstance(out, tuple | list) and len(out) == 2):
        raise TypeError("`out` must be a pair, with an array for each result")
    return (None, None) if out is None else (out[0], out[1])
