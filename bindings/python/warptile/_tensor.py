"""Arrays that stay on a device."""

from __future__ import annotations

import math
from operator import index
from typing import Any, NoReturn, final

import numpy as np

import warptile

from ._device import Device, DeviceLike, resolve
from ._frameworks import NUMPY
from ._native import Array
from ._values import NAMES, Shape, ShapeLike, count, element_type, integers

# DLPack's device types.
HOST, CUDA = (1, 0), 2


@final
class Tensor:
    """An array of up to five axes on a device. Operators on it move nothing to or from the host.

    `Tensor(data)` copies any array, and converts it if a `dtype` is given. Indexing, `T`, `permute`
    and `reshape` give views. `numpy()` reads it back, and `from_dlpack` of any library takes it: in
    place from CUDA, and otherwise as a copy on the host.
    """

    __slots__ = ("__weakref__", "_array", "_device")
    _array: Array
    _device: Device

    def __new__(cls, data: Any, dtype: Any = None, *, device: DeviceLike = None) -> Tensor:
        """A packed copy of `data`."""
        return warptile._call.packed_copy(data, dtype, device)

    def __init_subclass__(cls) -> NoReturn:
        """Refuses, as operators know only this class."""
        raise TypeError("Tensor cannot be subclassed")

    @classmethod
    def _of(cls, array: Array, device: Device) -> Tensor:
        tensor = object.__new__(cls)
        tensor._array, tensor._device = array, device
        return tensor

    @classmethod
    def zeros(
        cls, shape: ShapeLike, dtype: Any = "float32", *, device: DeviceLike = None
    ) -> Tensor:
        """A packed tensor of zeros."""
        extents, own = [count("an extent", x) for x in integers(shape)], resolve(device)
        return cls._of(Array.zeros(own, extents, element_type(dtype)), own)

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return self._device

    @property
    def dtype(self) -> str:
        """The name of its type, such as `"bfloat16"`."""
        return NAMES[self._array.dtype]

    @property
    def shape(self) -> Shape:
        """The extent of every axis."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """How many axes it has."""
        return len(self.shape)

    @property
    def T(self) -> Tensor:  # noqa: N802
        """A view with the axes in reverse order, as in NumPy."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:  # noqa: N802
        """The transpose of each matrix: a view with the last two axes swapped."""
        return self if self.ndim < 2 else self.permute(*range(self.ndim - 2), -1, -2)

    def permute(self, *axes: Any) -> Tensor:
        """A view whose axis `i` is this one's axis `axes[i]`."""
        given, shape, strides = _several(axes), self.shape, self._array.strides
        order = [axis + len(shape) if axis < 0 else axis for axis in given]
        if sorted(order) != list(range(len(shape))):
            raise ValueError(f"{given} must name each of the {len(shape)} axes once")
        view = self._array.strided([shape[i] for i in order], [strides[i] for i in order], 0)
        return self._of(view, self._device)

    def reshape(self, *shape: Any) -> Tensor:
        """A view with other extents, of which one may be -1. It never copies, so it can fail."""
        extents = list(_several(shape))
        if extents.count(-1) == 1:
            extents[extents.index(-1)] = math.prod(self.shape) // max(-math.prod(extents), 1)
        view = self._array.reshape([count("an extent", extent) for extent in extents])
        return self._of(view, self._device)

    def __getitem__(self, key: Any) -> Tensor:
        """A view, by integers, slices with a positive step, `None` and `...`."""
        parts = key if isinstance(key, tuple) else (key,)
        # NumPy works out the view, on an array of bytes whose memory is never touched.
        whole = np.lib.stride_tricks.as_strided(
            np.zeros(1, np.uint8), self.shape, self._array.strides
        )
        basic = tuple(map(_basic_index, parts))
        part = whole[basic if ... in basic else (*basic, ...)]
        steps = [
            stride if extent > 1 else 0
            for extent, stride in zip(part.shape, part.strides, strict=True)
        ]
        if part.size and min(steps, default=0) < 0:
            raise ValueError("a Tensor cannot be sliced with a negative step")
        offset = part.ctypes.data - whole.ctypes.data if part.size else 0
        return self._of(
            self._array.strided(part.shape, list(map(abs, steps)), offset), self._device
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        """Stores an array, a number or an expression, which is broadcast."""
        is_array = warptile.load(value)._name == "load"
        (warptile.copy if is_array else warptile.evaluate)(value, out=self[key])

    def __matmul__(self, other: Any) -> Any:
        """`matmul(self, other)`."""
        return warptile.matmul(self, other)

    def __len__(self) -> int:
        """The extent of its first axis."""
        if not self.shape:
            raise TypeError("a Tensor with no axes has no length")
        return self.shape[0]

    def __bool__(self) -> NoReturn:
        """Refuses, as its values are on the device."""
        raise TypeError("a Tensor has no truth value: read it with numpy()")

    def numpy(self) -> Any:
        """Waits for the device, and copies it into a NumPy array."""
        array = NUMPY.empty(self.shape, self._array.dtype, None)
        NUMPY.export_to_write(array, None).download(self._array)
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """`numpy()`, for `numpy.asarray`."""
        if copy is False:
            raise ValueError("a Tensor becomes a NumPy array only by a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> NoReturn:
        """Refuses `pickle` and `copy`, which would lose its device or share its memory."""
        raise TypeError("a Tensor cannot be pickled or copied so: use numpy() or Tensor(tensor)")

    def __dlpack_device__(self) -> tuple[int, int]:
        """Where `__dlpack__` gives it by default: its CUDA card, or the host."""
        card = self._device._card
        return HOST if card is None else (CUDA, card)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """A capsule, by the array API's protocol."""
        own, versioned = self.__dlpack_device__(), max_version is not None and max_version[0] >= 1
        wanted = own if dl_device is None else tuple(dl_device)
        if wanted == HOST:
            if copy is False or stream not in (None, -1):
                raise BufferError("a Tensor reaches the host only by a copy, and on no stream")
            return self._array.copy_out(versioned)
        if wanted != own:
            raise BufferError(f"a Tensor on DLPack's device {own} cannot be exported to {wanted}")
        # None stands for the default stream, which is number 1.
        waiting = None if stream == -1 else count("a stream", stream or 1, 2**64)
        return (Tensor(self) if copy else self)._array.share(waiting, versioned)

    def __repr__(self) -> str:
        """Its shape, type and device. It does not wait for its values."""
        return f"<Tensor {self.shape} {self.dtype} on {self.device.backend}:{self.device.index}>"


def _several(arguments: tuple[Any, ...]) -> Shape:
    """Integers that were given one by one, or in one sequence."""
    return integers(arguments[0] if len(arguments) == 1 else arguments)


def _basic_index(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, bool) or not isinstance(part, int | np.integer):
        raise TypeError("a Tensor takes only integers, slices, None and ...: use warptile.gather")
    return index(part)
