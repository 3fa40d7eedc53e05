"""Opening devices, and sharing one of each."""

from __future__ import annotations

import os
import threading
from collections import deque
from typing import Any, TypeAlias

from . import _native
from ._values import count

DeviceLike: TypeAlias = "Device | str | None"


class Device(_native.Device):
    """A GPU or the CPU, with its compiled kernels. Any thread may use it.

    `name` is `"cuda"`, `"wgpu"` or `"cpu"`, and may end in a number, as `"cuda:1"` does. The
    default is the best: CUDA, else a GPU through wgpu, else the CPU. A name alone always gives the
    same device. With any option it is opened anew, and shares no tensor with another.

    Args:
        family: Uses only this family of kernels, such as `"sm80"`.
        threads: How many work on the CPU. The default is one for each core.
        tuning_file: Where the choices of tuning are kept between runs.
        tune: Tunes each class of product when it is first used.
        precompiled: A folder from `warptile precompile`, in place of NVRTC.
    """

    # Other libraries' arrays, each with the event after which the device no longer reads it.
    _held: deque[tuple[_native.Event, object]]
    # The number of its CUDA card, if it is one.
    _card: int | None

    def __new__(
        cls,
        name: str | None = None,
        *,
        family: str | None = None,
        threads: int = 0,
        tuning_file: str | os.PathLike[str] | None = None,
        tune: bool = False,
        precompiled: str | os.PathLike[str] | None = None,
    ) -> Device:
        """Opens the device, unless it is shared and open."""
        options = (family, count("threads", threads), tuning_file, tune, precompiled)
        if any(options):
            return cls._open(name, *options)
        with _opening:
            if name not in _shared:
                device = cls._open(name, *options)
                device = _shared.setdefault(f"{device.backend}:{device.index}", device)
                _shared[name] = device
            return _shared[name]

    @classmethod
    def _open(cls, name: str | None, *options: Any) -> Device:
        backend, index = (None, None) if name is None else _parse(name)
        if _gpu_openers - {os.getpid()}:
            if backend in ("cuda", "wgpu"):
                raise RuntimeError(
                    "a GPU was opened before a fork, which its driver does not survive: "
                    "open it only after forking, or spawn the process instead"
                )
            backend = backend or "cpu"
        device = super().__new__(cls, backend, index, *options)
        if device.backend != "cpu":
            _gpu_openers.add(os.getpid())
        device._held = deque()
        device._card = device.index if device.backend == "cuda" else None
        return device

    def wait(self) -> None:
        """Blocks until its own work has run. Work on a framework's stream is the framework's."""
        super().wait()
        self._release()

    def _hold(self, arrays: object) -> None:
        self._held.append((_native.Event(self), arrays))

    def _release(self) -> None:
        with _releasing:
            while self._held and self._held[0][0].has_passed():
                self._held.popleft()


# By name, or by the number of a card.
_shared: dict[str | int | None, Device] = {}
# The process that has opened a GPU: this one, or one that it was forked from.
_gpu_openers: set[int] = set()
_threads_at_fork = 1
_opening = threading.Lock()
_releasing = threading.RLock()
# Those that must stay open: a framework's stream or graph may run their kernels at any time.
kept: set[Device] = set()


def _parse(name: str) -> tuple[str, int | None]:
    if not isinstance(name, str):
        raise TypeError(f"a device is a Device or a name such as 'cuda:0', not {name!r}")
    backend, colon, index = name.partition(":")
    if colon and not index.isdecimal():
        raise ValueError(f"{name!r} names no device: a number must follow the colon")
    return backend, count("a device's number", int(index)) if colon else None


def resolve(wanted: DeviceLike, found: Device | int | None = None) -> Device:
    """The device that is `wanted`, given where the operands were `found`: a device, or a card."""
    if wanted is None:
        return found if isinstance(found, Device) else _shared.get(found) or _first_use(found)
    if isinstance(wanted, Device):
        return wanted
    if isinstance(found, Device):
        if wanted in (found.backend, f"{found.backend}:{found.index}"):
            return found
    elif found is not None and wanted == "cuda":
        return resolve(None, found)
    return _shared.get(wanted) or Device(wanted)


def _first_use(card: int | None) -> Device:
    return _shared.setdefault(card, Device(None if card is None else f"cuda:{card}"))


def _count_threads() -> None:
    global _threads_at_fork
    _threads_at_fork = threading.active_count()


def _forget_after_fork() -> None:
    """The child opens its own, but for a CPU whose locks no other thread can have held."""
    global _opening, _releasing
    kept.update(_shared.values())
    for name, device in list(_shared.items()):
        if device.backend != "cpu" or _threads_at_fork > 1:
            del _shared[name]
    _opening, _releasing = threading.Lock(), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_threads, after_in_child=_forget_after_fork)
