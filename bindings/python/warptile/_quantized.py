"""Quantised weights, and activations in blocks of FP8."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, final

import numpy as np

from ._call import Call, packed_copy
from ._device import Device, DeviceLike, resolve
from ._frameworks import framework_of
from ._native import Array, Operator, Weights
from ._tensor import Tensor
from ._values import Shape, count, pair


@final
class Quantized:
    """An N by K weight of a few bits an element, which kernels decode as they multiply.

    Make one with a `from_` method, out of any library's arrays. It goes to `device`: by default
    where they are, and for arrays on the host the best device. Then use `matmul(x, w.T)`, or
    `gather(w, indices)` for an embedding.
    """

    __slots__ = ("_device", "_is_transposed", "_weights")
    _weights: Weights
    _device: Device
    _is_transposed: bool

    def __init__(self, *_: Any, **__: Any) -> None:
        """Refuses, as each format has its own method."""
        raise TypeError("make weights with a method such as Quantized.from_gguf")

    @classmethod
    def _of(cls, weights: Weights, device: Device, is_transposed: bool = False) -> Quantized:
        own = object.__new__(cls)
        own._weights, own._device, own._is_transposed = weights, device, is_transposed
        return own

    @classmethod
    def from_gguf(cls, blocks: Any, type: str, device: DeviceLike = None) -> Quantized:
        """From uint8 `blocks` with a row for each of the N, of a `type` such as `"q4_k"`."""
        own = _place(device, blocks)
        return cls._of(Weights.gguf(own, _host(blocks), getattr(type, "name", type)), own)

    @classmethod
    def from_gptq(
        cls,
        qweight: Any,
        qzeros: Any,
        scales: Any,
        g_idx: Any = None,
        *,
        checkpoint_format: str = "gptq",
        group_size: int | None = None,
        device: DeviceLike = None,
    ) -> Quantized:
        """From a GPTQ layer of 4 or 8 bits, whose `checkpoint_format` may be `"gptq_v2"`.

        `group_size` is needed only without `g_idx`, if the last group is shorter than the others.
        """
        if checkpoint_format not in ("gptq", "gptq_v2"):
            raise ValueError(f"the formats are 'gptq' and 'gptq_v2', not {checkpoint_format!r}")
        return _checkpoint(checkpoint_format, (qweight, qzeros, scales), g_idx, group_size, device)

    @classmethod
    def from_awq(
        cls, qweight: Any, qzeros: Any, scales: Any, *, device: DeviceLike = None
    ) -> Quantized:
        """From an AWQ layer in its GEMM layout."""
        return _checkpoint("awq", (qweight, qzeros, scales), None, None, device)

    @classmethod
    def from_groups(
        cls,
        codes: Any,
        scales: Any,
        *,
        bits: int,
        group_size: int,
        zero_points: Any = None,
        biases: Any = None,
        k: int | None = None,
        device: DeviceLike = None,
    ) -> Quantized:
        """From `codes` that are packed along each row, lowest bits first, as by ONNX and MLX.

        A weight is `scale * (code - zero_point)` or `scale * code + bias`. Zero points are packed
        too, or floats, and by default `2 ** (bits - 1)`. Give `k` if the last group is padded.
        """
        own, arrays = _place(device, codes), (_host(codes), _host(scales))
        zeros, added = (None if x is None else _host(x) for x in (zero_points, biases))
        grouping = count("bits", bits, 33), count("group_size", group_size)
        length = None if k is None else count("k", k)
        return cls._of(Weights.groups(own, *arrays, zeros, added, grouping, length), own)

    @classmethod
    def from_block_fp8(cls, weight: Any, scales: Any, *, device: DeviceLike = None) -> Quantized:
        """From float8_e4m3fn, and a scale for each 128 by 128: DeepSeek's `weight_scale_inv`."""
        own = _place(device, weight)
        return cls._of(Weights.block_fp8(own, _host(weight), _host(scales)), own)

    @classmethod
    def from_floats(
        cls, weight: Any, *, bits: int = 4, group_size: int = 128, device: DeviceLike = None
    ) -> Quantized:
        """Rounds to the nearest of even levels that span each group. Scales keep its type."""
        own, grouping = (
            _place(device, weight),
            (count("bits", bits, 33), count("group_size", group_size)),
        )
        return cls._of(Weights.floats(own, _host(weight), *grouping), own)

    @classmethod
    def alternating_rows(cls, gate: Quantized, up: Quantized) -> Quantized:
        """The rows of two weights of one format in turn, for `matmul(..., gated=True)`."""
        weights = gate._on(gate._device, False).alternating(up._on(gate._device, False))
        return cls._of(weights, gate._device)

    @classmethod
    def stacked(cls, experts: Sequence[Quantized]) -> Quantized:
        """The rows of weights of one shape and format below one another, for `grouped_matmul`."""
        weights = Weights.stacked([expert._on(experts[0]._device, False) for expert in experts])
        return cls._of(weights, experts[0]._device)

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return self._device

    @property
    def shape(self) -> Shape:
        """`(N, K)`, or for its transpose `(K, N)`."""
        return self._weights.shape[:: -1 if self._is_transposed else 1]

    @property
    def nbytes(self) -> int:
        """The device memory that it takes."""
        return self._weights.nbytes

    @property
    def T(self) -> Quantized:  # noqa: N802
        """Its transpose, which `matmul` takes."""
        return self._of(self._weights, self._device, not self._is_transposed)

    def dequantize(self, *, dtype: Any = None, out: Any = None) -> Any:
        """Every weight, in a `Tensor` of float32 by default."""
        if self._is_transposed and out is None:
            return self.T.dequantize(dtype=dtype).T
        call = Call(self._device, out)
        output = call.result(out, self._weights.shape, dtype, "f32")
        return call.finish(Operator.dequantize(self._on(self._device, False)), output)[0]

    def _on(self, device: Device, is_transposed: bool) -> Weights:
        """What an operation on `device` takes, if they are the way round that it needs."""
        if device is not self._device:
            raise ValueError(f"the weights are on {self._device}, but the operation on {device}")
        if is_transposed != self._is_transposed:
            raise ValueError(
                "matmul takes quantised weights transposed, as `w.T`, and nothing else does"
            )
        return self._weights

    def __repr__(self) -> str:
        """Its shape and device."""
        return f"Quantized(shape={self.shape}, device={self._device})"


def quantize(x: Any, *, device: DeviceLike = None, out: Any = None) -> tuple[Any, Any]:
    """`x` as `(codes, scales)`: float8_e4m3fn, and a float32 for each 128 elements of a row.

    Multiply them with `matmul(codes, w.T, a_scales=scales)`, by weights in blocks of FP8. `out` is
    a pair.
    """
    codes, scales = pair(out)
    call = Call(device, x, codes, scales)
    values = call.read(x)
    if not values.shape:
        raise ValueError("only rows can be quantised, and this has no axes")
    *rows, k = values.shape
    output = call.result(codes, values.shape, "e4m3", "e4m3")
    blocks = call.result(scales, (*rows, -(-k // 128)), "f32", "f32")
    first, second = call.finish(Operator.quantize(values, blocks), output)
    return first, second


def _place(device: DeviceLike, array: Any) -> Device:
    own = array._device if type(array) is Tensor else framework_of(array).card(array)
    return resolve(device, own)


def _host(array: Any, dtype: str | None = None) -> Array:
    """Unsigned words are taken as signed ones, which the library has."""
    if str(getattr(array, "dtype", "")).endswith("uint32"):
        array = np.asarray(array).view(np.int32)
    return packed_copy(array, dtype, "cpu")._array


def _checkpoint(
    name: str, tensors: tuple[Any, Any, Any], g_idx: Any, group_size: int | None, device: DeviceLike
) -> Quantized:
    own, (qweight, qzeros, scales) = _place(device, tensors[0]), map(_host, tensors)
    groups = None if g_idx is None else _host(g_idx, "i32")
    # Configurations give -1 for a group of all the inputs.
    size = None if group_size in (None, -1) else count("group_size", group_size or 0)
    return Quantized._of(Weights.checkpoint(own, name, qweight, qzeros, scales, groups, size), own)
