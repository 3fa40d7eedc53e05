"""Launches that are kept for calls that come again.

A framework's allocator gives the same addresses on each pass through a model, and describing and
binding the operands anew would take longer than the launch. A launch is found only by the addresses
and layouts of arrays that are alive, so it need not hold their memory.
"""

from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ._values import Shape

MOST_KEPT = 4096


@dataclass(frozen=True, eq=False, slots=True)
class Outline:
    """The result of some inputs. With an output, it is the key of their launch."""

    shape: Shape
    dtype: str
    card: int


kept: OrderedDict[Hashable, Any] = OrderedDict()


def keep(key: Hashable, value: object) -> None:
    """Drops the oldest, if there is no room."""
    kept[key] = value
    if len(kept) > MOST_KEPT:
        # Another thread may have just emptied it.
        with suppress(KeyError):
            kept.popitem(last=False)
