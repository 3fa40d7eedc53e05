"""Element-wise expressions, which run inside an operator's kernel."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from numbers import Complex, Integral, Real
from typing import Any, NoReturn

from ._values import element_type


def _unary(name: str, doc: str) -> Callable[[Expr], Expr]:
    def method(self: Expr) -> Expr:
        return Expr(name, self)

    method.__doc__ = doc
    return method


def _binary(name: str, *, swapped: bool = False) -> Callable[[Expr, Any], Expr]:
    def method(self: Expr, other: Any) -> Expr:
        return Expr(name, load(other), self) if swapped else Expr(name, self, load(other))

    return method


class Expr:
    """A value for each element: an operator's `epilogue`, or the input of one that is no product.

    It is built from `acc`, `load`, `previous`, `row` and `column`, with `+ - * / **`, comparisons,
    `abs`, `where` and the methods here. The other side may be a number or an array. Changing a
    number compiles nothing, and a part that is used twice is computed once.

    Floats are float32, or float64 if any array is. Integers are wrapping int32 until they meet a
    float or are divided. An expression has at most 256 parts, of which 12 may be arrays.
    """

    # Has NumPy leave `array + expression` to us.
    __array_ufunc__ = None

    def __init__(self, name: str, *operands: Expr, value: Any = None) -> None:
        """No part of the API: start from `acc`, `load`, `previous`, `row` or `column`."""
        self._name, self._operands, self._value = name, operands, value

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", swapped=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", swapped=True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __neg__ = _unary("neg", "The negative.")
    __abs__ = _unary("abs", "The magnitude of a real number.")

    exp = _unary("exp", "e to this power.")
    log = _unary("ln", "The natural logarithm.")
    sqrt = _unary("sqrt", "The square root.")
    rsqrt = _unary("rsqrt", "1 over the square root.")
    sin = _unary("sin", "The sine, of radians.")
    cos = _unary("cos", "The cosine, of radians.")
    relu = _unary("relu", "The greater of this and 0.")
    gelu = _unary("gelu", "GELU, by the error function.")
    gelu_tanh = _unary("gelu_tanh", "GELU, approximated with tanh.")
    silu = _unary("silu", "This times its sigmoid.")
    sigmoid = _unary("sigmoid", "The logistic function.")
    tanh = _unary("tanh", "The hyperbolic tangent.")
    real = property(_unary("re", "The real part."))
    imag = property(_unary("im", "The imaginary part."))
    conj = _unary("conj", "The complex conjugate.")

    def minimum(self, other: Any) -> Expr:
        """The lesser, or NaN if either is."""
        return Expr("min", self, load(other))

    def maximum(self, other: Any) -> Expr:
        """The greater, or NaN if either is."""
        return Expr("max", self, load(other))

    def clip(self, least: Any, greatest: Any) -> Expr:
        """`self.maximum(least).minimum(greatest)`."""
        return self.maximum(least).minimum(greatest)

    def astype(self, dtype: Any) -> Expr:
        """The value in that type: the nearest one, and for integers no more than they hold."""
        return Expr("cast", self, value=element_type(dtype))

    def save(self, array: Any) -> Expr:
        """Stores the value in `array`, which has the result's shape, and passes it on."""
        return Expr("save", self, value=array)

    def __bool__(self) -> NoReturn:
        """Refuses `if`, `and` and `or`, which cannot look at its elements."""
        raise TypeError("an expression has a value for each element: use warptile.where")

    @cached_property
    def _earlier(self) -> list[Expr]:
        """Every other node once, each after its operands."""
        order: dict[int, Expr] = {}
        pending = list(reversed(self._operands))
        while pending:
            missing = [node for node in pending[-1]._operands if id(node) not in order]
            if missing:
                pending.extend(reversed(missing))
            else:
                node = pending.pop()
                order.setdefault(id(node), node)
        return list(order.values())

    def _nodes(self) -> list[Expr]:
        return [*self._earlier, self]

    def _arrays(self) -> list[Any]:
        """Those that it loads, and then those that it saves to."""
        return [x._value for name in ("load", "save") for x in self._nodes() if x._name == name]


def load(value: Any) -> Expr:
    """An array's element, broadcast against the result, or a number."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, Integral) and -(2**31) <= int(value) < 2**31:
        return Expr("number", value=int(value))
    if isinstance(value, Complex):
        return Expr("number", value=float(value) if isinstance(value, Real) else complex(value))
    return Expr("load", value=value)


def acc() -> Expr:
    """In an epilogue, the operator's result so far."""
    return Expr("acc")


def previous() -> Expr:
    """What the element of `out` held before."""
    return Expr("previous")


def row() -> Expr:
    """The element's row in its matrix, from 0."""
    return Expr("row")


def column() -> Expr:
    """The element's column, from 0."""
    return Expr("column")


def where(condition: Any, then: Any, otherwise: Any) -> Expr:
    """`then` where `condition` is not zero, else `otherwise`."""
    return Expr("select", load(condition), load(then), load(otherwise))
