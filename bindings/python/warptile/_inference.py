"""The type that a result has if none is named."""

from numbers import Integral

from ._native import Array
from ._values import FLOATS, RESULTS, Terms

# The functions whose result is an integer: if their operands are, or always.
WHOLE = frozenset("neg abs relu min max add sub mul".split())  # noqa: SIM905
COUNTING = frozenset("row column less less_equal greater greater_equal equal not_equal".split())  # noqa: SIM905
# A plain number takes the width of the floats that it meets, as in NumPy.
REAL, COMPLEX = "real", "complex"
NUMBERS = {int: "i32", float: REAL, complex: COMPLEX}


def type_of(terms: Terms, acc: str = "i32") -> str:
    """That of an expression's value, in which `acc()` has the type `acc`."""
    types: list[str] = []
    for name, operands, value in terms:
        given = [types[operand] for operand in operands]
        match name:
            case "load":
                own = value.dtype
            case "cast":
                own = value
            case "number":
                own = NUMBERS[type(value)]
            case "acc":
                own = acc
            case "save":
                own = given[0]
            case "select":
                own = _joined(given[1:])
            case "re" | "im":
                own = {"cf32": "f32", "cf64": "f64", COMPLEX: REAL}.get(given[0], given[0])
            case _ if name in COUNTING or name == "previous":
                own = "i32"
            case _:
                own = _joined(given if name in WHOLE else [*given, REAL])
        types.append(own)
    own = types[-1] if types else acc
    return {REAL: "f32", COMPLEX: "cf32"}.get(own, own)


def ended(own: str, epilogue: Terms) -> str:
    """That of an operator that gives `own` before its epilogue, which does not widen floats."""
    result = type_of(epilogue, own)
    if not epilogue or epilogue[-1][0] == "cast":
        return result
    if own in FLOATS:
        return result if result.startswith("c") != own.startswith("c") else own
    return _joined([result, "f32"]) if result in FLOATS else result


def result_type(
    types: str,
    scales: list[complex],
    activation: str | None,
    addends: tuple[Array | None, ...],
    terms: Terms,
) -> str:
    """That of a product or a convolution that multiplies `types`."""
    own = RESULTS[types]
    if own == "i32":
        is_whole = activation in (None, "relu") and all(isinstance(x, Integral) for x in scales)
        if not is_whole or any(x and x.dtype in FLOATS for x in addends):
            own = "f32"
    return ended(own, terms) if terms else own


def as_float(own: str) -> str:
    """That of a function such as softmax, of an input of this type."""
    return RESULTS[own] if own in FLOATS else "f32"


def _joined(types: list[str]) -> str:
    floats = {RESULTS[own] for own in types if own in FLOATS}
    if COMPLEX in types or floats & {"cf32", "cf64"}:
        return "cf64" if floats & {"f64", "cf64"} else "cf32" if floats else COMPLEX
    if floats == {"f16", "bf16"}:
        return "f32"
    return max(floats, key=FLOATS.index, default=REAL if REAL in types else "i32")
