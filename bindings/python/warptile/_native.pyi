from collections.abc import Callable, Sequence
from os import PathLike
from typing import TypeAlias, final

from typing_extensions import Self, disjoint_base

__all__ = [
    "VERSION",
    "Array",
    "Device",
    "Event",
    "Foreign",
    "Launch",
    "Operator",
    "Plan",
    "Weights",
]

VERSION: str

_Terms: TypeAlias = Sequence[tuple[str, Sequence[int], object]]

@disjoint_base
class Device:
    def __new__(
        cls,
        backend: str | None,
        index: int | None,
        family: str | None,
        threads: int,
        tuning_file: str | PathLike[str] | None,
        tune: bool,
        precompiled: str | PathLike[str] | None,
    ) -> Self: ...
    @property
    def backend(self) -> str: ...
    @property
    def index(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def passed_over(self) -> list[tuple[str, str]]: ...
    @property
    def stream(self) -> int: ...
    def wait(self) -> None: ...

@final
class Event:
    def __new__(cls, device: Device) -> Self: ...
    def delay(self, stream: int) -> None: ...
    def has_passed(self) -> bool: ...

@final
class Foreign:
    def __new__(cls, capsule: object, dtype: str | None = None) -> Self: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    def check_output(self) -> None: ...
    def on(self, device: Device) -> Array: ...
    def download(self, array: Array) -> None: ...

@final
class Array:
    @staticmethod
    def zeros(device: Device, shape: Sequence[int], dtype: str) -> Array: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> list[int]: ...
    @property
    def dtype(self) -> str: ...
    def strided(self, shape: Sequence[int], strides: Sequence[int], offset: int) -> Array: ...
    def reshape(self, shape: Sequence[int]) -> Array: ...
    def to(self, device: Device) -> Array: ...
    def share(self, stream: int | None, versioned: bool) -> object: ...
    def copy_out(self, versioned: bool) -> object: ...

@final
class Weights:
    @staticmethod
    def gguf(device: Device, blocks: Array, name: str) -> Weights: ...
    @staticmethod
    def checkpoint(
        device: Device,
        name: str,
        qweight: Array,
        qzeros: Array,
        scales: Array,
        g_idx: Array | None,
        group_size: int | None,
    ) -> Weights: ...
    @staticmethod
    def groups(
        device: Device,
        codes: Array,
        scales: Array,
        zero_points: Array | None,
        biases: Array | None,
        grouping: tuple[int, int],
        k: int | None,
    ) -> Weights: ...
    @staticmethod
    def block_fp8(device: Device, codes: Array, scales: Array) -> Weights: ...
    @staticmethod
    def floats(device: Device, values: Array, bits: int, size: int) -> Weights: ...
    @staticmethod
    def stacked(parts: Sequence[Weights]) -> Weights: ...
    def alternating(self, odd: Weights) -> Weights: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def nbytes(self) -> int: ...

@final
class Launch:
    @staticmethod
    def join(device: Device, launches: Sequence[Launch]) -> Launch: ...
    def run(self, stream: int | None) -> None: ...

@final
class Plan:
    @property
    def kernel(self) -> str | None: ...
    @property
    def workspace_bytes(self) -> int: ...
    def source(self) -> list[tuple[str, str]]: ...

@final
class Operator:
    @staticmethod
    def matmul(
        a: Array,
        b: Array | Weights,
        c: Array | None,
        bias: Array | None,
        alpha: complex,
        beta: complex,
        activation: str | None,
        gated: bool,
        epilogue: _Terms,
        conjugates: tuple[bool, bool],
        rounded: str,
        precise: str,
        kernel: str | None,
        split_k: int | None,
        batch_invariant: bool,
    ) -> Operator: ...
    def reduced(self, name: str, columns: bool, indices: Array | None) -> Operator: ...
    def grouped(self, ends: Array, zero_rest: bool, rows: list[Array | None]) -> Operator: ...
    @staticmethod
    def matmuls(products: list[Operator], later: list[Array]) -> Operator: ...
    def halved(self, name: str, mirrored: bool) -> Operator: ...
    @staticmethod
    def route(choices: Array, ends: Array, rows: Array) -> Operator: ...
    @staticmethod
    def combine(table: Array, indices: Array, weights: Array, epilogue: _Terms) -> Operator: ...
    def scaled(self, a_scales: Array) -> Operator: ...
    @staticmethod
    def quantize(input: Array, scales: Array) -> Operator: ...
    @staticmethod
    def dequantize(weights: Weights) -> Operator: ...
    @staticmethod
    def map(input: _Terms) -> Operator: ...
    @staticmethod
    def softmax(input: _Terms, epilogue: _Terms) -> Operator: ...
    @staticmethod
    def norm(
        centers: bool,
        input: _Terms,
        epsilon: float,
        weight: Array | None,
        bias: Array | None,
        residual: Array | None,
        epilogue: _Terms,
    ) -> Operator: ...
    @staticmethod
    def reduce(name: str, input: _Terms, epilogue: _Terms) -> Operator: ...
    @staticmethod
    def topk(input: _Terms, k: int, largest: bool, indices: Array) -> Operator: ...
    @staticmethod
    def gather(table: Array | Weights, indices: Array, epilogue: _Terms) -> Operator: ...
    @staticmethod
    def attention(
        inputs: tuple[Array, Array, Array],
        scale: float | None,
        soft_cap: float,
        order: tuple[bool, bool],
        window: tuple[int, int],
        mask: _Terms,
        sinks: Array | None,
        log_sum_exp: Array | None,
        indices: list[Array | None],
        epilogue: _Terms,
        kernel: str | None,
        split_keys: int | None,
    ) -> Operator: ...
    @staticmethod
    def conv(
        image: Array,
        filters: Array,
        window: Sequence[Sequence[int]],
        groups: int,
        transposed: bool,
        bias: Array | None,
        activation: str | None,
        epilogue: _Terms,
        precise: str,
        kernel: str | None,
        split_k: int | None,
    ) -> Operator: ...
    @staticmethod
    def pool(
        name: str,
        image: Array,
        size: Sequence[int],
        window: Sequence[Sequence[int]],
        epilogue: _Terms,
    ) -> Operator: ...
    def output_shape(self) -> list[int]: ...
    @staticmethod
    def scatter(rows: Array, indices: Array, epilogue: _Terms) -> Operator: ...
    @staticmethod
    def copy(source: Array, rounded: str) -> Operator: ...
    def run(
        self, output: Array, stream: int | None, allocate: Callable[[int], Array] | None
    ) -> Launch: ...
    def bind(self, output: Array) -> Launch: ...
    def plan(self, output: Array, tune: bool) -> Plan: ...
