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

from ._frameworks import Framework
from ._native import Launch
from ._values import Shape

MOST_KEPT = 4096


@dataclass(frozen=True, eq=False, slots=True)
class Outline:
    """The result of some inputs. With an output and any workspace, it is the key of a launch."""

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


def keep_launch(framework: Framework, key: Hashable, workspace: Any, launch: Launch) -> None:
    """If it has a `workspace`, `key` leads to the size of that, and the two together to it."""
    if workspace is None:
        keep(key, launch)
    elif own := framework.identify(workspace):
        keep(key, workspace.shape[0])
        keep((key, own), launch)


def run_again(framework: Framework, outline: Outline, output: Any) -> bool:
    """Runs the launch that is kept for this output, and says whether there was one."""
    key = outline, framework.identify(output)
    found = kept.get(key)
    if type(found) is int:
        try:
            workspace = framework.workspace(found, outline.card)
        except Exception:
            # Binding anew falls back on a kernel that needs none.
            return False
        found = kept.get((key, framework.identify(workspace)))
    if type(found) is not Launch:
        return False
    found.run(framework.stream(outline.card))
    return True
