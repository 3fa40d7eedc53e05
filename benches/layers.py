#!/usr/bin/env python3
"""What PyTorch's users pay on the host, and GPT-2's time before and after `warptile.torch.swap`.

It needs `transformers`, whose model gets random weights. It runs on CUDA if there is a card.
"""

import copy
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

import warptile as wt
from warptile.torch import swap

PLACE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.float16 if PLACE == "cuda" else torch.float32
ROUNDS = 9


def race(label: str, runners: list[Callable[[], object]], calls: int, *, waits: bool) -> None:
    """Prints the median time of PyTorch's runner and of ours. They take turns, after a warm-up."""
    wait = getattr(torch, PLACE).synchronize
    times: list[list[float]] = [[] for _ in runners]
    for _ in range(1 + ROUNDS):
        for run, own in zip(runners, times, strict=True):
            wait()
            start = time.perf_counter()
            for _ in range(calls):
                run()
            if waits:
                wait()
            own.append((time.perf_counter() - start) / calls * 1e6)
    theirs, ours = (statistics.median(own[1:]) for own in times)
    print(f"{label}: PyTorch {theirs:.1f} µs, warptile {ours:.1f} µs")


@torch.no_grad()
def main() -> None:
    print(wt.Device(PLACE))
    x = torch.randn(64, 64, device=PLACE, dtype=DTYPE)
    ours = partial(wt.matmul, x, x.T, device=None if PLACE == "cuda" else PLACE)
    race("a repeated matmul, on the host", [partial(torch.matmul, x, x.T), ours], 200, waits=False)

    kind: Any = transformers.GPT2LMHeadModel
    theirs = kind(transformers.GPT2Config()).to(PLACE, DTYPE).eval()
    models = [theirs, swap(copy.deepcopy(theirs))]
    for shape in [(1, 1), (1, 128)] + [(8, 1024)] * (PLACE == "cuda"):
        tokens = torch.randint(theirs.config.vocab_size, shape, device=PLACE)
        expected, found = (model(tokens).logits for model in models)
        # Each of the layers rounds.
        bound = 32 * torch.finfo(DTYPE).eps * float(expected.abs().max())
        torch.testing.assert_close(found, expected, rtol=0, atol=bound)
        race(f"GPT-2, {shape} tokens", [partial(model, tokens) for model in models], 3, waits=True)


if __name__ == "__main__":
    main()
