"""A feed-forward layer whose hidden units are shared out among processes.

    python sharded_layer.py [PROCESSES]

Each takes some rows of the first weight and the matching columns of the second, so one all-reduce
gives the result. With a card for each they use NCCL; otherwise Gloo, on one card or on the CPU.
"""

import argparse
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import spawn

import warptile as wt

TOKENS, WIDTH, HIDDEN = 16, 256, 1000


def work(rank: int, world: int, meeting: str) -> None:
    cards = torch.cuda.device_count()
    place = f"cuda:{rank % cards}" if cards else "cpu"
    dist.init_process_group(
        "nccl" if cards >= world else "gloo", meeting, world_size=world, rank=rank
    )

    # The same seed gives each process the same layer.
    torch.manual_seed(0)
    shapes = (TOKENS, WIDTH), (HIDDEN, WIDTH), (HIDDEN,), (WIDTH, HIDDEN)
    x, up, bias, down = ((torch.randn(shape) / 8).half().to(place) for shape in shapes)

    own = slice(HIDDEN * rank // world, HIDDEN * (rank + 1) // world)
    hidden = wt.matmul(x, up[own].T, bias=bias[own], activation="gelu", device=place)
    # The shares stay in float32, so that their sum is rounded only once.
    y = wt.matmul(hidden, down[:, own].T, dtype=torch.float32, device=place)
    dist.all_reduce(y)

    exact = torch.nn.functional.gelu(x.float() @ up.float().T + bias) @ down.float().T
    torch.testing.assert_close(y, exact, rtol=0, atol=2e-3)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Shards a layer, and checks its result.")
    parser.add_argument(
        "processes", type=int, nargs="?", default=2, choices=range(1, 65), metavar="PROCESSES"
    )
    processes = parser.parse_args().processes
    with tempfile.TemporaryDirectory() as folder:
        spawn(work, (processes, (Path(folder) / "meeting").as_uri()), processes)  # type: ignore[no-untyped-call]
    print(f"{processes} processes agree with the whole layer")
