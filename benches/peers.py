#!/usr/bin/env python3
"""Checks warptile against PyTorch, and times both in one process. See docs/profiling.md.

benches/peers.py dense --shapes benches/shapes.csv --backend cuda --output dense.csv
"""

import argparse
import csv
import importlib
import math
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.dlpack import from_dlpack

import warptile as wt

# Operands rotate through copies that fill twice the largest L2 cache.
ROTATED_BYTES, MOST_COPIES = 200 << 20, 256
ROUNDS, ROUND_SECONDS, MOST_CALLS = 15, 0.012, 2048

Row = dict[str, str]
Operands = list[Any]
# Runs many calls, and gives the seconds that each took.
Stopwatch = Callable[[], float]


@dataclass
class Case:
    """`ours` and each of `peers` take `operands()`, and `exact` takes ours in float64.

    A provider that is in `loaders` takes what its loader makes of them, which is not timed. That
    may be smaller by a factor of `shrink`. Results may be further off by `slack` last places of
    their largest.
    """

    label: str
    shape: tuple[int, ...]
    operands: Callable[[], Operands]
    ours: Callable[..., Any]
    peers: dict[str, Callable[..., Any]]
    exact: Callable[..., torch.Tensor]
    loaders: dict[str, Callable[..., Operands]] = field(default_factory=dict)
    shrink: int = 1
    slack: float = 0


def size(row: Row, column: str, default: str = "", least: int = 1) -> int:
    text = (row.get(column) or default).strip()
    if not text.isdecimal() or int(text) < least:
        kind = "a positive integer" if least else "an integer from 0 up"
        raise ValueError(f"the column {column!r} must hold {kind}, not {text!r}")
    return int(text)


def dense(row: Row, noise: Callable[..., torch.Tensor], device: wt.Device) -> Iterator[Case]:
    m, n, k, batch = size(row, "m"), size(row, "n"), size(row, "k"), size(row, "batch", "1")
    orders = (row.get("a") or "row").strip(), (row.get("b") or "column").strip()
    if not set(orders) <= {"row", "column"}:
        raise ValueError(f"the columns 'a' and 'b' must hold row or column, not {orders}")

    def factor(rows: int, columns: int, order: str) -> torch.Tensor:
        stored = noise(batch, rows, columns) if order == "row" else noise(batch, columns, rows).mT
        return stored.squeeze(0) / math.sqrt(math.sqrt(k))

    def through(library: str, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        torch.backends.cuda.preferred_blas_library(library)
        return a @ b

    libraries = {name: partial(through, name) for name in ("cublas", "cublaslt")}
    yield Case(
        row.get("class") or "",
        (m, n, k, batch),
        lambda: [factor(m, k, orders[0]), factor(k, n, orders[1])],
        wt.matmul,
        {**libraries} if noise(1).is_cuda else {"pytorch": torch.matmul},
        torch.matmul,
    )


def rows(row: Row, noise: Callable[..., torch.Tensor], device: wt.Device) -> Iterator[Case]:
    m, n = size(row, "m", row.get("rows") or ""), size(row, "n", row.get("length") or "")
    k = size(row, "k", "8")
    operators: dict[str, tuple[Callable[..., Any], Callable[..., torch.Tensor]]] = {
        "rms_norm": (wt.rms_norm, lambda x, w: functional.rms_norm(x, (n,), w, 1e-6)),
        "layer_norm": (
            lambda x, w, **where: wt.layer_norm(x, w, w, **where),
            lambda x, w: functional.layer_norm(x, (n,), w, w),
        ),
        "softmax": (lambda x, _, **where: wt.softmax(x, **where), lambda x, _: x.softmax(-1)),
        f"top{k}": (lambda x, _, **where: wt.topk(x, k, **where)[0], lambda x, _: x.topk(k).values),
    }
    for name, (ours, theirs) in operators.items():
        yield Case(name, (m, n), lambda: [noise(m, n), noise(n)], ours, {"pytorch": theirs}, theirs)


def humming(group: int, x: torch.Tensor, w: torch.Tensor) -> Operands:
    """With the weight as a layer of vLLM's kernels, from the `humming-kernels` package."""
    layer = importlib.import_module("humming.layer").HummingLayer(
        shape_n=w.shape[0],
        shape_k=w.shape[1],
        weight_config={"dtype": "uint4", "group_size": group},
        torch_dtype=x.dtype,
    )
    layer.cuda().load_from_unquantized(w)
    layer.transform()
    return [x, layer]


def quantized(row: Row, noise: Callable[..., torch.Tensor], device: wt.Device) -> Iterator[Case]:
    m, n, k = size(row, "m"), size(row, "n"), size(row, "k")

    def load(group: int, x: torch.Tensor, w: torch.Tensor) -> Operands:
        """In Humming's format: a scale for each group, and a zero point of 8."""
        groups = functional.pad(w, (0, -k % group)).view(n, -1, group)
        scales = groups.abs().amax(-1) / 7
        codes = (groups / scales[..., None] + 8).round().to(torch.uint8).view(n, -1, 2)
        packed = codes[..., 0] | codes[..., 1] << 4
        own = wt.Quantized.from_groups(packed, scales, bits=4, group_size=group, k=k, device=device)
        return [x, own.T]

    def exact(x: torch.Tensor, w: wt.Quantized) -> torch.Tensor:
        return x @ from_dlpack(w.T.dequantize()).to(x).T

    has_peer = noise(1).is_cuda
    for group in (128, 32):
        yield Case(
            f"{row.get('class') or ''} g{group}",
            (m, n, k),
            lambda: [noise(m, k), noise(n, k) / math.sqrt(k)],
            wt.matmul,
            {"humming": lambda x, layer: layer(x)} if has_peer else {"pytorch": functional.linear},
            exact,
            {"warptile": partial(load, group), "humming": partial(humming, group)},
            shrink=4,
            slack=0.5,
        )


def scaled(row: Row, noise: Callable[..., torch.Tensor], device: wt.Device) -> Iterator[Case]:
    """FP8 with a scale for each 1 x 128 of the activations and each 128 x 128 of the weight."""
    m, n, k = size(row, "m"), size(row, "n"), size(row, "k")
    if n % 128 or k % 128:
        raise ValueError("cuBLASLt takes only whole blocks of 128 x 128")

    def operands() -> Operands:
        codes = [noise(count, k).to(torch.float8_e4m3fn) for count in (m, n)]
        scales = noise(k // 128, m).T, noise(n // 128, k // 128)
        return [*codes, *(x.float().abs() for x in scales)]

    def exact(x: torch.Tensor, w: wt.Quantized, of_x: torch.Tensor) -> torch.Tensor:
        return (x * of_x.repeat_interleave(128, 1)) @ from_dlpack(w.T.dequantize()).to(x).T

    def widened(x: Any, w: Any, of_x: torch.Tensor, of_w: torch.Tensor) -> torch.Tensor:
        of_w = of_w.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return functional.linear(x.to(of_x) * of_x.repeat_interleave(128, 1), w.to(of_w) * of_w)

    def cublaslt(x: Any, w: Any, of_x: torch.Tensor, of_w: torch.Tensor) -> torch.Tensor:
        return torch._scaled_mm(x, w.T, of_x, of_w.T, out_dtype=torch.bfloat16)

    def load(x: Any, w: Any, of_x: torch.Tensor, of_w: torch.Tensor) -> Operands:
        return [x, wt.Quantized.from_block_fp8(w, of_w, device=device).T, of_x]

    # cuBLASLt has no such kernel for fewer rows.
    if m >= 16:
        yield Case(
            row.get("class") or "",
            (m, n, k),
            operands,
            lambda x, w, of_x, **where: wt.matmul(x, w, a_scales=of_x, **where),
            {"cublaslt": cublaslt} if noise(1).is_cuda else {"pytorch": widened},
            exact,
            {"warptile": load},
            slack=0.5,
        )


def attention(row: Row, noise: Callable[..., torch.Tensor], device: wt.Device) -> Iterator[Case]:
    heads, queries, keys, width = (size(row, x) for x in ("heads", "queries", "keys", "width"))
    batch, key_heads = size(row, "batch", "1"), size(row, "kv_heads", str(heads))
    causal = (row.get("causal") or "0").strip().lower() not in ("0", "false")
    whole: Callable[..., torch.Tensor] = partial(
        functional.scaled_dot_product_attention, is_causal=causal, enable_gqa=True
    )

    def through(backend: SDPBackend, *operands: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(backend):
            return whole(*operands)

    def exact(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        """A head at a time, as float64 keeps its scores in memory."""
        of_keys = [slice(h * key_heads // heads, h * key_heads // heads + 1) for h in range(heads)]
        each = [whole(q[:, h : h + 1], k[:, own], v[:, own]) for h, own in enumerate(of_keys)]
        return torch.cat(each, 1)

    backends = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash2": SDPBackend.FLASH_ATTENTION}
    fused = {name: partial(through, backend) for name, backend in backends.items()}
    yield Case(
        row.get("class") or "",
        (batch, heads, key_heads, queries, keys, width, int(causal)),
        lambda: [noise(batch, *x, width) for x in [(heads, queries)] + 2 * [(key_heads, keys)]],
        partial(wt.attention, causal=causal, top_left=True),
        {**fused} if noise(1).is_cuda else {"pytorch": whole},
        exact,
        slack=1,
    )


def grouped(row: Row, noise: Callable[..., torch.Tensor], device: wt.Device) -> Iterator[Case]:
    """Group g has rows in proportion to 1 / sqrt(g + 1). PyTorch's kernel is for bfloat16."""
    groups, m, n, k = (size(row, column) for column in ("groups", "rows", "n", "k"))
    shares = torch.arange(1, groups + 1, dtype=torch.float64).rsqrt().cumsum(0)
    ends = (shares / shares[-1] * m).round().to(noise(1).device, torch.int32)
    counts = ends.diff(prepend=ends.new_zeros(1)).tolist()

    def operands() -> Operands:
        return [noise(m, k), noise(groups, n, k).div_(math.sqrt(k)).mT, ends]

    def each(x: torch.Tensor, w: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        return torch.cat([rows @ own for rows, own in zip(torch.split(x, counts), w, strict=True)])

    def fused(x: torch.Tensor, w: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        return torch._grouped_mm(x, w, offs=offsets)

    def load(x: torch.Tensor, w: torch.Tensor, offsets: torch.Tensor) -> Operands:
        return [x, wt.Quantized.from_floats(w.mT.flatten(0, 1), device=device).T, offsets]

    def exact(x: torch.Tensor, w: wt.Quantized, offsets: torch.Tensor) -> torch.Tensor:
        return each(x, from_dlpack(w.T.dequantize()).to(x).view(groups, n, k).mT, offsets)

    label, shape = row.get("class") or "", (groups, m, n, k)
    peers: dict[str, Callable[..., Any]] = {"pytorch": fused if noise(1).is_cuda else each}
    yield Case(label, shape, operands, wt.grouped_matmul, peers, each)
    # With many rows, 4-bit weights save only memory.
    if m <= 16 * groups:
        loaders: dict[str, Callable[..., Operands]] = {"warptile": load}
        yield Case(
            f"{label} 4-bit", shape, operands, wt.grouped_matmul, peers, exact, loaders, 4, 0.5
        )


def convolution(row: Row, noise: Callable[..., torch.Tensor], device: wt.Device) -> Iterator[Case]:
    """With the channels last in memory."""
    height, width, channels, filters, side = (
        size(row, x) for x in ("height", "width", "channels", "filters", "size")
    )
    batch, stride, groups = (size(row, x, "1") for x in ("batch", "stride", "groups"))
    pad = size(row, "pad", "0", 0)
    options: dict[str, Any] = {"stride": stride, "padding": pad, "groups": groups}

    def operands() -> Operands:
        x = noise(batch, height, width, channels)
        w = noise(filters, side, side, channels // groups) / (side * math.sqrt(channels / groups))
        return [x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)]

    def load(x: torch.Tensor, w: torch.Tensor) -> Operands:
        """Depthwise filters lie as their kernel takes them."""
        return [x, w.permute(1, 2, 3, 0).contiguous().permute(3, 0, 1, 2)]

    theirs = partial(functional.conv2d, **options)
    yield Case(
        row.get("class") or "",
        (batch, height, width, channels, filters, side, stride, pad, groups),
        operands,
        partial(wt.conv, **options),
        {"cudnn" if noise(1).is_cuda else "pytorch": theirs},
        theirs,
        {"warptile": load} if groups == channels > 1 else {},
    )


SUITES = {
    "attention": attention,
    "convolution": convolution,
    "dense": dense,
    "grouped": grouped,
    "rows": rows,
    "quantized": quantized,
    "scaled": scaled,
}


def on_host(run: Callable[[], object], calls: int, wait: Callable[[], None]) -> Stopwatch:
    def stopwatch(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        wait()
        return (time.perf_counter() - start) / repeats / calls

    return partial(stopwatch, math.ceil(ROUND_SECONDS / calls / min(stopwatch(1), stopwatch(1))))


def on_card(call: Callable[..., Any], copies: list[Operands]) -> Stopwatch:
    """Replays a CUDA graph that is long enough for a round, between two events."""

    def recorded(calls: int) -> Stopwatch:
        graph: Any = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            # The results rotate too: the allocator would reuse one that is dropped.
            results = [None] * len(copies)
            for index in range(calls):
                results[index % len(copies)] = call(*copies[index % len(copies)])
        start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))

        def stopwatch() -> float:
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            return start.elapsed_time(end) / 1e3 / calls

        return stopwatch

    call(*copies[0])
    once = recorded(len(copies))
    wanted = min(ROUND_SECONDS / min(once(), once()), MOST_CALLS)
    return recorded(math.ceil(wanted / len(copies)) * len(copies))


def uploaded(x: Any, device: wt.Device) -> Any:
    """In the same order as it has in memory."""
    if not isinstance(x, torch.Tensor):
        return x
    order = sorted(range(x.ndim), key=x.stride, reverse=True)
    return wt.Tensor(x.permute(order), device=device).permute(map(order.index, range(x.ndim)))


def check(result: torch.Tensor, exact: torch.Tensor, slack: float) -> None:
    """Allows the result's rounding, and the error of sums in float32."""
    limits, scale = torch.finfo(result.dtype), float(exact.abs().max())
    floor = (1e-4 + slack * limits.eps) * scale + limits.smallest_normal * limits.eps
    torch.testing.assert_close(
        result.to(exact.device, exact.dtype), exact, rtol=limits.eps, atol=floor
    )


def measure(case: Case, device: wt.Device) -> dict[str, float]:
    """Each provider's median time, in seconds."""
    copies = [case.operands()]
    each_copy = sum(x.nbytes for x in copies[0]) / case.shrink
    count = min(math.ceil(ROTATED_BYTES / each_copy), MOST_COPIES)
    copies += [case.operands() for _ in range(count - 1)]

    def loaded(provider: str) -> list[Operands]:
        load = case.loaders.get(provider)
        return [load(*x) if load else x for x in copies]

    own, ours = loaded("warptile"), partial(case.ours, device=device)
    exact = case.exact(*(x.double() if isinstance(x, torch.Tensor) else x for x in own[0]))
    if device.backend == "cuda":
        check(ours(*own[0]), exact, case.slack)
        stopwatches = {"warptile": on_card(ours, own)}
    else:
        tensors = [[uploaded(x, device) for x in operands] for operands in own]
        with wt.Graph(device) as graph:
            results = [ours(*operands) for operands in tensors]
        graph.run()
        check(from_dlpack(results[0]), exact, case.slack)
        stopwatches = {"warptile": on_host(graph.run, count, device.wait)}
    for name, peer in case.peers.items():
        theirs = loaded(name)
        each = partial(lambda call, every: [call(*operands) for operands in every], peer, theirs)
        stopwatches[name] = (
            on_card(peer, theirs) if exact.is_cuda else on_host(each, count, lambda: None)
        )

    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(1 + ROUNDS):
        for name in random.sample(list(stopwatches), len(stopwatches)):
            times[name].append(stopwatches[name]())
    return {name: statistics.median(times[name][1:]) for name in stopwatches}


def read_cases(arguments: argparse.Namespace, device: wt.Device, place: str) -> list[Case]:
    noise = partial(torch.randn, device=place, dtype=getattr(torch, arguments.dtype))
    cases: list[Case] = []
    with arguments.shapes.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        for row in reader:
            try:
                cases += SUITES[arguments.suite](row, noise, device)
            except ValueError as why:
                raise ValueError(f"{arguments.shapes}, line {reader.line_num}: {why}") from why
    if not cases:
        raise ValueError(f"{arguments.shapes} has no shapes")
    return cases


def compare(arguments: argparse.Namespace) -> bool:
    """Whether every case was right, and was timed."""
    device = wt.Device(arguments.backend, family=arguments.family)
    place = (
        f"cuda:{device.index}" if device.backend != "cpu" and torch.cuda.is_available() else "cpu"
    )
    if place != "cpu":
        torch.cuda.set_device(place)
    cases = read_cases(arguments, device, place)
    if arguments.output.exists() and arguments.output.samefile(arguments.shapes):
        raise ValueError("the output would replace the file of shapes")
    print(f"warptile on {device}; PyTorch {torch.__version__} on {place}")

    ratios: dict[str, list[float]] = defaultdict(list)
    with arguments.output.open("w", encoding="utf-8", newline="", buffering=1) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["suite", "class", "shape", "provider", "us"])
        for case in cases:
            shape = " ".join(map(str, case.shape))
            try:
                times = measure(case, device)
            except (AssertionError, MemoryError, RuntimeError, ValueError) as why:
                print(f"FAILED {case.label} {shape}: {why}", file=sys.stderr)
                continue
            # A spreadsheet would run these as formulas.
            label = "'" * case.label.lstrip().startswith(("=", "+", "-", "@")) + case.label
            table.writerows(
                [arguments.suite, label, shape, *time] for time in _in_microseconds(times)
            )
            ours = times.pop("warptile")
            ratios[case.label].append(min(times.values()) / ours)
    for label, each in ratios.items():
        mean = statistics.geometric_mean(each)
        print(f"{label or 'all'}: {mean:.2f} times the best peer, and {min(each):.2f} at worst")
    return sum(map(len, ratios.values())) == len(cases)


def _in_microseconds(times: dict[str, float]) -> list[tuple[str, str]]:
    return [(name, f"{seconds * 1e6:.2f}") for name, seconds in times.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description="Checks and times warptile beside PyTorch.")
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--shapes", type=Path, required=True, help="a CSV file, as for `profile`")
    parser.add_argument("--backend", choices=["cuda", "wgpu", "cpu"], required=True)
    parser.add_argument("--family", help="uses only this family's kernels")
    parser.add_argument("--dtype", choices=["float16", "bfloat16", "float32"], default="float16")
    parser.add_argument("--output", type=Path, required=True, help="a CSV file of the times")
    # The peers must sum as warptile does.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(0)
    try:
        sys.exit(0 if compare(parser.parse_args()) else 1)
    except UnicodeError as why:
        sys.exit(f"error: the file of shapes is not UTF-8: {why}")
    except (ImportError, OSError, RuntimeError, ValueError, csv.Error) as why:
        sys.exit(f"error: {why}")


if __name__ == "__main__":
    main()
