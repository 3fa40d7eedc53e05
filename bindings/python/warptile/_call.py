"""One operation's way from its operands to a device and back, or into a graph or a plan."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar, Token
from functools import partial
from typing import Any, ParamSpec

from ._device import Device, DeviceLike, kept, resolve
from ._expr import Expr, load
from ._frameworks import Framework, framework_of
from ._native import Array, Launch, Operator, Plan
from ._tensor import Tensor
from ._values import NAMES, Shape, element_type

Terms = list[tuple[str, list[int], object]]
Arguments = ParamSpec("Arguments")

# What takes operations in place of running them.
_taker: ContextVar[Graph | _Planner | None] = ContextVar("taker", default=None)


class Call:
    """Chooses the device and the stream for these operands, and then carries them there."""

    __slots__ = (
        "after",
        "arrays",
        "card",
        "device",
        "first",
        "framework",
        "results",
        "stream",
        "taker",
    )

    def __init__(self, device: DeviceLike, *operands: Any) -> None:
        self.taker = taker = _taker.get()
        self.first: Any = None
        # That of the operands on a card, if there are any.
        self.framework: Framework | None = None
        found: Device | None = None
        card = None
        for operand in operands:
            if operand is None:
                continue
            for array in operand._arrays() if type(operand) is Expr else (operand,):
                if self.first is None:
                    self.first = array
                if type(array) is Tensor:
                    found = found or array._device
                elif card is None:
                    framework = framework_of(array)
                    card = framework.card(array)
                    self.framework = None if card is None else framework
        if found is None and card is None and isinstance(taker, Graph):
            found = taker._device
        self.device = own = resolve(device, found or card)
        self.card = own._card
        if card != self.card:
            self.framework = None
        self.stream = self.framework.stream(card) if self.framework and card is not None else None
        # Each operand on the device, by its identity. They hold the memory that they borrow.
        self.arrays: dict[int, Array] = {}
        self.results: list[Any] = []
        # What moves outputs to where they belong, once the operation is enqueued.
        self.after: list[Callable[[], object]] = []

    def read(self, operand: Any) -> Array:
        """An input on the device."""
        array = self.arrays.get(id(operand))
        if array is None:
            array = self.arrays[id(operand)] = self._import(operand, True, False)
        return array

    def optional(self, operand: Any) -> Array | None:
        return None if operand is None else self.read(operand)

    def write(self, operand: Any, is_read: bool) -> Array:
        """An output on the device, with the operand's values if it `is_read`."""
        array = self.arrays[~id(operand)] = self._import(operand, is_read, True)
        return array

    def indices(self, operand: Any) -> Any:
        """An operand of indices, in a type that the device has. The caller must hold it."""
        is_wide = str(getattr(operand, "dtype", "")).removeprefix("torch.") == "int64"
        # A graph would replay the converted copy, and not see the operand change.
        if is_wide and not isinstance(self.taker, Graph):
            return framework_of(operand).narrow(operand)
        return operand

    def terms(self, value: Any) -> Terms:
        """An expression, an array or a number as the library takes it. None gives no terms."""
        terms: Terms = []
        numbers: dict[int, int] = {}
        for node in () if value is None else load(value)._nodes():
            name, held = node._name, node._value
            # An array that is loaded twice counts once.
            if name == "load" and id(held) in numbers:
                numbers[id(node)] = numbers[id(held)]
                continue
            numbers[id(node)] = len(terms)
            if name == "load":
                numbers[id(held)], held = len(terms), self.read(held)
            elif name == "save":
                held = self.write(held, False)
            terms.append((name, [numbers[id(operand)] for operand in node._operands], held))
        return terms

    def result(self, out: Any, shape: Shape, dtype: Any, default: str, *terms: Terms) -> Array:
        """`out`, or a new array of the first operand's kind. `terms` may read what it held."""
        is_read = any(term[0] == "previous" for each in terms for term in each) if terms else False
        own = default if dtype is None else element_type(dtype)
        if out is None:
            if is_read:
                raise ValueError("previous() is an element of `out`, which is not given")
            return self._new(shape, own)
        array = self.write(out, is_read)
        if array.shape != shape:
            raise ValueError(f"the result has the shape {shape}, but `out` has {array.shape}")
        if dtype is not None and array.dtype != own:
            raise TypeError(f"`dtype` is {NAMES[own]}, but `out` holds {NAMES[array.dtype]}")
        self.results.append(out)
        return array

    def finish(self, operator: Operator, output: Array) -> list[Any]:
        """Runs or records the operator, and gives each `result`."""
        device, stream = self.device, self.stream
        if stream is not None:
            kept.add(device)
        if self.taker is not None:
            self.taker._take(self, operator, output)
            return self.results
        operator.run(output, stream, None if stream is None else self._workspace)
        if device._held:
            device._release()
        if self.framework and stream is None:
            # Their library does not know our stream, and would free them too early.
            device._hold(self.arrays)
        for step in self.after:
            step()
        self.after.clear()
        return self.results

    def _import(self, operand: Any, is_read: bool, is_written: bool) -> Array:
        device = self.device
        if type(operand) is Tensor:
            if operand._device is not device:
                raise ValueError(
                    f"a Tensor is on {operand.device}, but the operation is on another, {device}: "
                    "copy it with Tensor(tensor, device=...)"
                )
            return operand._array
        framework = framework_of(operand)
        export = framework.export_to_write if is_written else framework.export
        card = framework.card(operand)
        in_place = card is not None and card == self.card
        if in_place and self.stream is not None and framework is self.framework:
            return export(operand, None).on(device)

        if isinstance(self.taker, Graph):
            raise ValueError(
                "a graph holds only Tensors, and PyTorch's or CuPy's arrays on its own card: "
                "copy this operand with Tensor(array)"
            )
        if card is not None and self.card not in (None, card):
            raise ValueError(f"an operand is on cuda:{card}, but the operation on cuda:{self.card}")
        if not in_place:
            foreign = export(operand, None)
            if not is_read:
                array = Array.zeros(device, foreign.shape, foreign.dtype)
            elif card is None:
                array = foreign.on(device)
            else:
                array = packed_copy(operand, None, None)._array.to(device)
            if is_written:
                back = foreign.download if card is None else partial(_send, operand, card)
                self.after.append(partial(back, array))
        elif framework is self.framework:
            array = export(operand, device.stream).on(device)
            # Its library has no stream that could wait in the host's place.
            self.after += [device.wait] if is_written else []
        else:
            raise TypeError(
                "the operands on the card are of two libraries, each with its own streams: "
                "convert one with the other's from_dlpack"
            )
        return array

    def _new(self, shape: Shape, dtype: str) -> Array:
        like, device, results = self.first, self.device, self.results
        if like is None or type(like) is Tensor:
            array = Array.zeros(device, shape, dtype)
            results.append(Tensor._of(array, device))
            return array
        framework = framework_of(like)
        card = framework.card(like)
        results.append(made := framework.empty(shape, dtype, card))
        if made is None:
            array = Array.zeros(device, shape, dtype)
            self.after.append(partial(self._adopt, len(results) - 1, array, card))
        elif self.stream is not None and card == self.card:
            array = self.arrays[~id(made)] = framework.export(made, None).on(device)
        else:
            array = self.write(made, False)
        return array

    def _adopt(self, place: int, array: Array, card: int | None) -> None:
        device = self.device
        if card != self.card:
            device = resolve("cpu" if card is None else None, card)
            array = array.to(device)
        tensor = Tensor._of(array, device)
        self.results[place] = framework_of(self.first).adopt(self.first, tensor)

    def _workspace(self, size: int) -> Array:
        """From the framework, whose allocator knows its streams and its graphs."""
        assert self.framework is not None
        made = self.framework.empty((size,), "u8", self.card)
        array = self.arrays[~id(made)] = self.framework.export(made, None).on(self.device)
        return array


def packed_copy(data: Any, dtype: Any, device: DeviceLike) -> Tensor:
    """What `Tensor(data)` gives. It is made at once, even while a graph records."""
    if type(data) is Tensor and (wanted := resolve(device, data._device)) is not data._device:
        moved = Tensor._of(data._array.to(wanted), wanted)
        return moved if dtype is None else packed_copy(moved, dtype, wanted)
    call = Call(device, data)
    call.taker = None
    source = call.read(data)
    own = source.dtype if dtype is None else element_type(dtype)
    is_fresh = type(data) is not Tensor and call.framework is None
    if not (is_fresh and own == source.dtype and _is_packed(source)):
        source, operator = (
            Array.zeros(call.device, source.shape, own),
            Operator.copy(source, "nearest_even"),
        )
        call.finish(operator, source)
    return Tensor._of(source, call.device)


def _is_packed(array: Array) -> bool:
    behind = 1
    for extent, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        if extent > 1 and stride != behind:
            return False
        behind *= extent
    return True


def _send(target: Any, card: int, array: Array) -> None:
    """Copies a result of another backend into a library's array on a card."""
    call = Call(f"cuda:{card}", target)
    call.finish(Operator.copy(array.to(call.device), "nearest_even"), call.write(target, False))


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
        self._token: Token[Graph | _Planner | None] | None = None

    def __enter__(self) -> Graph:
        """Starts to record this thread's operations."""
        if self._token or self._joined:
            raise RuntimeError("a graph is recorded once")
        self._token = _taker.set(self)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Joins them, unless the block raised."""
        assert self._token is not None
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
        taker, card = _taker.get(), self._device._card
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
        self.tunes = tunes
        self.plans: list[Plan] = []

    def _take(self, call: Call, operator: Operator, output: Array) -> None:
        self.plans.append(operator.plan(output, self.tunes))

    def of(self, operation: Callable[[], object]) -> Plan:
        token = _taker.set(self)
        try:
            operation()
        finally:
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
    """`plan`, after timing a product's best kernels. The winner serves all products like it."""
    return _Planner(True).of(partial(operator, *args, **kwargs))
