"""Graphs and plans, which take operations in place of running them."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar, Token
from functools import partial
from typing import TYPE_CHECKING, ParamSpec

from . import _repeats
from ._device import Device, DeviceLike, resolve
from ._frameworks import Framework
from ._native import Array, Launch, Operator, Plan

if TYPE_CHECKING:
    from ._call import Call

Arguments = ParamSpec("Arguments")

_taker: ContextVar[Graph | _Planner | None] = ContextVar("taker", default=None)


def current_taker() -> Graph | _Planner | None:
    """A task that was started within a block keeps its context, but may outlive it."""
    taker = _taker.get()
    return taker if taker is not None and taker._is_open else None


class Graph:
    """Operations that one call replays: as a CUDA graph, or in one submission on wgpu.

    Within `with Graph() as graph:` operators are recorded and not run. Their results get values at
    each `graph.run()`. Shapes and numbers are fixed, so what changes between runs belongs in an
    array, and is written in place. The graph keeps its arrays alive.
    """

    def __init__(self, device: DeviceLike = None) -> None:
        """`device` defaults to that of its first operation."""
        self._device = None if device is None else resolve(device)
        self._framework: Framework | None = None
        self._launches: list[Launch] = []
        self._held: list[object] = []
        self._joined: Launch | None = None
        self._is_open = False
        self._token: Token[Graph | _Planner | None] | None = None

    def __enter__(self) -> Graph:
        """Starts to record this thread's operations."""
        if self._token or self._joined:
            raise RuntimeError("a graph is recorded once")
        self._token, self._is_open = _taker.set(self), True
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Joins them, unless the block raised."""
        assert self._token is not None
        self._is_open = False
        _taker.reset(self._token)
        if failure is None:
            self._device = resolve(self._device)
            self._joined = Launch.join(self._device, self._launches)

    def run(self) -> None:
        """Enqueues it, on the current stream of its arrays' framework if they have one.

        Within another graph's block, it becomes a part of that.
        """
        if self._joined is None or self._device is None:
            raise RuntimeError("the graph has not been recorded to its end")
        taker, card = current_taker(), self._device._card
        if isinstance(taker, Graph):
            taker._add(self._joined, self._device, self._framework, self)
        elif taker is None:
            self._joined.run(
                self._framework.stream(card) if self._framework and card is not None else None
            )

    def _take(self, call: Call, operator: Operator, output: Array) -> None:
        self._add(operator.bind(output), call.device, call.framework, call.arrays)

    def _add(
        self, launch: Launch, device: Device, framework: Framework | None, held: object
    ) -> None:
        if self._device not in (None, device):
            raise ValueError(
                f"the graph is on {self._device}, but an operation on another, {device}"
            )
        if framework and self._framework not in (None, framework):
            raise TypeError(
                "a graph cannot hold arrays of two libraries, each with its own streams"
            )
        self._device, self._framework = device, framework or self._framework
        self._launches.append(launch)
        self._held.append(held)


class _Planner:
    def __init__(self, tunes: bool) -> None:
        self.tunes, self._is_open = tunes, True
        self.plans: list[Plan] = []

    def _take(self, call: Call, operator: Operator, output: Array) -> None:
        self.plans.append(operator.plan(output, self.tunes))
        if self.tunes:
            _repeats.kept.clear()

    def of(self, operation: Callable[[], object]) -> Plan:
        token = _taker.set(self)
        try:
            operation()
        finally:
            self._is_open = False
            _taker.reset(token)
        if len(self.plans) != 1:
            raise ValueError(f"a plan is of one operator, and this called {len(self.plans)}")
        return self.plans[0]


def plan(
    operator: Callable[Arguments, object], /, *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Plan:
    """Selects and compiles what `operator(*args, **kwargs)` would run, and runs nothing.

    The device keeps the kernels, so the call itself then compiles none.
    """
    return _Planner(False).of(partial(operator, *args, **kwargs))


def tune(
    operator: Callable[Arguments, object], /, *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Plan:
    """`plan`, after timing the best kernels of a product, attention or a convolution.

    The winner serves all operations like it. Other operators have no choice, and are only planned.
    """
    return _Planner(True).of(partial(operator, *args, **kwargs))
