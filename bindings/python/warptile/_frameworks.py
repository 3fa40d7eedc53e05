"""How each library's arrays are read and made. No library is imported before its array is seen."""

import importlib
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ._native import Device, Event, Foreign
from ._values import NAMES, OURS, Shape

# DLPack's device types for a card's own memory, and for managed memory.
ON_CUDA = (2, 13)
# The types that NumPy gets from ml_dtypes, and exports only as the integers of their width.
DISGUISED = {"bfloat16": np.int16, "float8_e4m3fn": np.uint8, "float8_e5m2": np.uint8}


class Framework:
    """Any library whose arrays have DLPack's two methods."""

    is_mutable = True

    def card(self, array: Any) -> int | None:
        """The number of the CUDA card that the array is on, if it is."""
        kind, index = array.__dlpack_device__()
        return int(index) if kind in ON_CUDA else None

    def stream(self, card: int) -> int | None:
        """Its current stream on that card, if it has such a thing."""
        return None

    def is_capturing(self, card: int | None) -> bool:
        """Whether that stream is being captured in a graph."""
        return False

    def identify(self, array: Any) -> Hashable:
        """All that a launch knows of an array of its own on a card. For any other, None."""
        return None

    def note_write(self, array: Any) -> None:
        """Tells the library that the array's values change."""

    def export(self, array: Any, stream: int | None) -> Foreign:
        """The array, to read. On a card it is ready for `stream`, or else for the current one."""
        return Foreign(_capsule(array, stream))

    def export_to_write(self, array: Any, stream: int | None) -> Foreign:
        """Likewise, to write."""
        foreign = self.export(array, stream)
        foreign.check_output()
        return foreign

    def empty(self, shape: Shape, dtype: str, card: int | None) -> Any:
        """A new array for a result, or None if it must `adopt` one of ours."""
        return None

    def workspace(self, size: int, card: int | None) -> Any:
        """Bytes that may be dropped once their work is on the current stream."""
        return self.empty((size,), "u8", card)

    def after_our_work(self, array: Any, device: Device) -> Any:
        """One from `empty`, to use after the device's work, for a library with no stream."""
        device.wait()
        return array

    def adopt(self, like: Any, tensor: Any) -> Any:
        """A `Tensor` as an array of the same library as `like`, if that can be told."""
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(tensor)
        return tensor if tensor.device.backend == "cuda" else tensor.numpy()

    def narrow(self, indices: Any) -> Any:
        """int64 indices as int32. It saturates, so what is out of range stays so."""
        return indices.clip(-(2**31), 2**31 - 1).astype("int32")


class NumPy(Framework):
    """NumPy's arrays and scalars, and whatever has the buffer protocol."""

    def card(self, array: Any) -> None:
        return None

    def export(self, array: Any, stream: int | None) -> Foreign:
        array = self._as_array(array)
        try:
            return self._in_place(array)
        except ValueError:
            # It has swapped bytes or ragged strides, or an old NumPy finds it read-only.
            return self._in_place(array.astype(array.dtype.newbyteorder("="), order="C"))

    def export_to_write(self, array: Any, stream: int | None) -> Foreign:
        array = self._as_array(array)
        if not array.flags.writeable:
            raise ValueError("an output is read-only")
        foreign = self._in_place(array)
        foreign.check_output()
        return foreign

    def empty(self, shape: Shape, dtype: str, card: int | None) -> Any:
        return np.empty(shape, numpy_type(dtype))

    @staticmethod
    def _as_array(array: Any) -> Any:
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask: use its filled()")
        return array if isinstance(array, np.ndarray) else np.asarray(_buffer(array))

    @staticmethod
    def _in_place(array: Any) -> Foreign:
        disguise = DISGUISED.get(array.dtype.type.__name__)
        if disguise:
            return Foreign(_capsule(array.view(disguise), None), OURS[array.dtype.name])
        if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
            raise TypeError(f"there is no type for {array.dtype}: convert it to int32 or a float")
        return Foreign(_capsule(array, None))


class PyTorch(Framework):
    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        self.types = {own: getattr(torch, name, None) for own, name in NAMES.items()}
        # Unlike `__dlpack__`, it touches no stream, and takes a tenth of the time.
        self.to_dlpack = torch.utils.dlpack.to_dlpack
        self.plain = (torch.Tensor, torch.nn.Parameter)

    def card(self, array: Any) -> int | None:
        if array.is_cuda:
            return array.get_device()  # type: ignore[no-any-return]
        if not array.is_cpu:
            raise ValueError(f"a tensor is on {array.device}: move it to the CPU or a CUDA card")
        return None

    def stream(self, card: int) -> int:
        # The public way makes an object, which takes longer than a launch.
        return self.torch._C._cuda_getCurrentRawStream(card)  # type: ignore[no-any-return]

    def identify(self, array: Any) -> Hashable:
        if type(array) not in self.plain or not array.is_cuda or array.is_conj() or array.is_neg():
            return None
        if array.requires_grad and self.torch.is_grad_enabled():
            return None
        try:
            return array.data_ptr(), array.shape, array.stride(), array.dtype
        except RuntimeError:
            # It has no strides, or no memory: exporting it says which.
            return None

    def note_write(self, array: Any) -> None:
        if not array.is_inference():
            # So that autograd notices if it had saved the old values.
            self.torch.autograd.graph.increment_version(array)

    def export(self, array: Any, stream: int | None) -> Foreign:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise ValueError(
                "a tensor requires a gradient, which this operator would lose: "
                "use warptile.torch, detach() it, or run under torch.no_grad()"
            )
        # DLPack has no place for these two flags.
        if array.is_conj() or array.is_neg():
            array = array.resolve_conj().resolve_neg()
        return Foreign(self.to_dlpack(array))

    def export_to_write(self, array: Any, stream: int | None) -> Foreign:
        if array.is_conj() or array.is_neg():
            raise ValueError("an output is a conjugated or negated view: resolve it first")
        self.note_write(array)
        return super().export_to_write(array, stream)

    def is_capturing(self, card: int | None) -> bool:
        return bool(self.torch.cuda.is_current_stream_capturing())

    def empty(self, shape: Shape, dtype: str, card: int | None) -> Any:
        if dtype in ("b1", "i4", "u4"):
            raise TypeError(f"PyTorch has no packed {NAMES[dtype]}: give a Tensor as `out`")
        device = "cpu" if card is None else card
        return self.torch.empty(shape, dtype=self.types[dtype], device=device)

    def narrow(self, indices: Any) -> Any:
        return indices.clip(-(2**31), 2**31 - 1).int()


class CuPy(Framework):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]
        # Unlike PyTorch's, its allocator would reuse what a graph has captured.
        self.captured: list[Any] = []

    def stream(self, card: int) -> int:
        return int(self.cupy.cuda.get_current_stream(card).ptr)

    def is_capturing(self, card: int | None) -> bool:
        return bool(self.cupy.cuda.get_current_stream(card).is_capturing())

    def identify(self, array: Any) -> Hashable:
        is_own = type(array) is self.cupy.ndarray
        return (array.data.ptr, array.shape, array.strides, array.dtype) if is_own else None

    def export(self, array: Any, stream: int | None) -> Foreign:
        return super().export(array, -1)

    def workspace(self, size: int, card: int | None) -> Any:
        array = super().workspace(size, card)
        self.captured += [array] if self.is_capturing(card) else []
        return array

    def empty(self, shape: Shape, dtype: str, card: int | None) -> Any:
        with self.cupy.cuda.Device(card):
            return self.cupy.empty(shape, numpy_type(dtype))


class Jax(Framework):
    """On a card it allocates its results, as only it knows when its kernels are done with one."""

    is_mutable = False

    def __init__(self) -> None:
        self.jax = sys.modules["jax"]

    def card(self, array: Any) -> int | None:
        if isinstance(array, self.jax.core.Tracer):
            raise TypeError("a traced array has no memory: call warptile outside of jax.jit")
        if len(array.devices()) > 1:
            raise ValueError("an array is sharded over several devices: give one of its shards")
        return super().card(array)

    def export_to_write(self, array: Any, stream: int | None) -> Foreign:
        return self.export(array, stream)

    def empty(self, shape: Shape, dtype: str, card: int | None) -> Any:
        if card is None:
            return None
        own = next(x for x in self.jax.local_devices(backend="cuda") if x.local_hardware_id == card)
        return self.jax.numpy.zeros(shape, numpy_type(dtype), device=own)

    def after_our_work(self, array: Any, device: Device) -> Any:
        return self.jax.numpy.from_dlpack(_Delayed(array, Event(device)))


@dataclass
class _Delayed:
    """Lends an array back to its own library, whose stream must first wait for an event."""

    array: Any
    event: Event

    def __dlpack_device__(self) -> object:
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream: int | None = None, **options: object) -> object:
        self.event.delay(stream or 1)
        return self.array.__dlpack__(stream=stream, **options)


NUMPY = NumPy()
_known: dict[type, Framework] = {}


def numpy_type(dtype: str) -> np.dtype[Any]:
    """NumPy's type for ours."""
    name = NAMES[dtype]
    if dtype in ("b1", "i4", "u4"):
        raise TypeError(f"NumPy has no packed {name}: convert it to 8 bits")
    if name in DISGUISED:
        try:
            importlib.import_module("ml_dtypes")
        except ImportError as why:
            raise TypeError(f"NumPy needs the package ml_dtypes for {name}") from why
    return np.dtype(name)


def _capsule(array: Any, stream: int | None) -> object:
    options = {} if stream is None else {"stream": stream}
    try:
        try:
            return array.__dlpack__(max_version=(1, 1), **options)
        except TypeError:
            # DLPack has its consumers ask again, without what older producers do not know.
            return array.__dlpack__(**options)
    except BufferError as why:
        raise ValueError(f"an array cannot be used in place: {why}") from why


def _buffer(array: Any) -> Any:
    if isinstance(array, np.generic):
        return array
    try:
        return memoryview(array)
    except TypeError:
        kind = type(array).__name__
        raise TypeError(f"a {kind} is no array: it has neither DLPack nor a buffer") from None


@cache
def _instance(framework: type[Framework]) -> Framework:
    return framework()


def framework_of(array: Any) -> Framework:
    """The library that an array is of."""
    kind = type(array)
    return _known.get(kind) or _known.setdefault(kind, _recognize(kind))


def _recognize(kind: type) -> Framework:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack__"):
        return NUMPY
    known = {"torch": PyTorch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}
    return _instance(next((known[name] for name in known if name in packages), Framework))
