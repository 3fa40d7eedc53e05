"""One operation's way from its operands to a device, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ._device import Device, DeviceLike, kept, resolve
from ._expr import Expr, load
from ._frameworks import Framework, framework_of
from ._native import Array, Operator
from ._recording import Graph, current_taker
from ._tensor import Tensor
from ._values import FLOATS, NAMES, Shape, Terms, element_type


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
        first = found = card = framework = None
        for operand in operands:
            if operand is None:
                continue
            for array in operand._arrays() if type(operand) is Expr else (operand,):
                first = array if first is None else first
                if type(array) is Tensor:
                    found = found or array._device
                elif card is None:
                    framework = framework_of(array)
                    card = framework.card(array)
        self.first: Any = first
        self.taker = taker = current_taker()
        if taker and found is None and card is None and isinstance(taker, Graph):
            found = taker._device
        self.device = own = resolve(device, found or card)
        self.card = own._card
        # That of the operands on the device's card, if there are any, and its current stream.
        self.framework: Framework | None = None
        self.stream = None
        if framework and card is not None and card == self.card:
            self.framework, self.stream = framework, framework.stream(card)
        # Each operand on the device, by its identity. They hold the memory that they borrow.
        self.arrays: dict[int, Array] = {}
        self.results: list[Any] = []
        # What moves outputs to where they belong, once the operation is enqueued.
        self.after: list[Callable[[], object]] = []

    def read(self, operand: Any) -> Array:
        """An input on the device."""
        key = id(operand)
        if key not in self.arrays:
            self.arrays[key] = self._import(operand, True, False)
        return self.arrays[key]

    def optional(self, operand: Any) -> Array | None:
        return None if operand is None else self.read(operand)

    def write(self, operand: Any, is_read: bool) -> Array:
        """An output on the device, with the operand's values if it `is_read`."""
        if ~id(operand) in self.arrays:
            raise ValueError("one array is given for two outputs, so one of them would be lost")
        if type(operand) is not Tensor and not framework_of(operand).is_mutable:
            raise TypeError("a JAX array cannot be an output, as it never changes")
        array = self.arrays[~id(operand)] = self._import(operand, is_read, True)
        if self.stream is None and self.framework and type(operand) is not Tensor:
            # Its library has no stream that could wait in the host's place.
            self.after.append(self.device.wait)
        return array

    def narrowed(self, operand: Any) -> Any:
        """int64 as int32, which the device has. The caller must hold the result."""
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

    def result(
        self, out: Any, shape: Shape, dtype: Any, default: str, *terms: Terms, keeps: bool = False
    ) -> Array:
        """`out`, or a new array of the first operand's kind.

        `terms` may read what it held, and an operator that `keeps` leaves some of that.
        """
        is_read = any(terms) and any(term[0] == "previous" for each in terms for term in each)
        own = default if dtype is None else element_type(dtype)
        if out is None:
            if is_read:
                raise ValueError("previous() is an element of `out`, which is not given")
            return self._new(shape, own)
        array = self.write(out, is_read or keeps)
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
        allocate = None
        if self.framework and stream is not None:
            allocate = Workspace(self.framework, device)
        operator.run(output, stream, allocate)
        if device._held:
            device._release()
        if self.framework and stream is None:
            # Their library does not know our stream, and would free them too early.
            device._hold((self.arrays, output))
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
        if framework is self.framework and card == self.card and self.stream is not None:
            return export(operand, None).on(device)

        in_place = card is not None and card == self.card
        if isinstance(self.taker, Graph):
            raise ValueError(
                "a graph holds only Tensors, and PyTorch's or CuPy's arrays on its own card: "
                "copy this operand with Tensor(array)"
            )
        if card is not None and self.card not in (None, card):
            raise ValueError(f"an operand is on cuda:{card}, but the operation on cuda:{self.card}")
        if self.stream is not None and self.framework and self.framework.is_capturing(self.card):
            raise ValueError(
                "an array on the host cannot be captured in a CUDA graph: move it first"
            )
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
            array = self.arrays[~id(made)] = self._import(made, False, True)
            if card is not None and card == self.card:
                self.after.append(partial(self._hand_over, len(results) - 1))
        return array

    def _adopt(self, place: int, array: Array, card: int | None) -> None:
        device = self.device
        if card != self.card:
            device = resolve("cpu" if card is None else None, card)
            array = array.to(device)
        tensor = Tensor._of(array, device)
        self.results[place] = framework_of(self.first).adopt(self.first, tensor)

    def _hand_over(self, place: int) -> None:
        made = self.results[place]
        self.results[place] = framework_of(made).after_our_work(made, self.device)


@dataclass(slots=True)
class Workspace:
    """Allocates one from the framework, whose allocator knows its streams and its graphs."""

    framework: Framework
    device: Device
    array: Any = None

    def __call__(self, size: int) -> Array:
        self.array = self.framework.workspace(size, self.device._card)
        return self.framework.export(self.array, None).on(self.device)


def packed_copy(data: Any, dtype: Any, device: DeviceLike) -> Tensor:
    """What `Tensor(data)` gives. A graph records it only if `data` is on its device already."""
    if type(data) is Tensor and (wanted := resolve(device, data._device)) is not data._device:
        moved = Tensor._of(data._array.to(wanted), wanted)
        return moved if dtype is None else packed_copy(moved, dtype, wanted)
    call = Call(device, data)
    if not isinstance(call.taker, Graph) or (type(data) is not Tensor and call.stream is None):
        call.taker = None
    own = None if dtype is None else element_type(dtype)
    data = data if own is None or own in FLOATS else call.narrowed(data)
    source = call.read(data)
    own = own or source.dtype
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
    call.finish(
        Operator.copy(array.to(call.device), "nearest_even"), call._import(target, False, True)
    )
    call.device.wait()
