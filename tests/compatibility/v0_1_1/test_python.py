"""Python's names with their parameters, and a program."""

import inspect
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import warptile as wt

# A name, and if it can be called, its parameters: `*` for a keyword, and `=` before a default.
LINES = Path(__file__).with_name("python.txt").read_text("utf-8").splitlines()


def words(function):
    for own in inspect.signature(function).parameters.values():
        star = "*" * (own.kind in (own.KEYWORD_ONLY, own.VAR_KEYWORD, own.VAR_POSITIONAL))
        default = "" if own.default is own.empty else f"={own.default!r}".replace(" ", "")
        yield star + own.name + default


@pytest.mark.parametrize("line", LINES, ids=[line.split()[0] for line in LINES])
def test_what_was_public_takes_what_it_took(line):
    name, *then = line.split()
    found = reduce(getattr, name.split("."), wt)
    if then:
        now = list(words(found))
        positional = [word for word in then if word[0] != "*"]
        assert now[: len(positional)] == positional
        assert set(then) <= set(now)
        assert all("=" in word for word in set(now) - set(then)), "a new parameter needs a default"


def test_a_layer_in_a_graph():
    x = wt.Tensor(np.array([[3, -3]], "float32"), device="cpu")
    w = wt.Quantized.from_floats(np.array([[15, 0], [0, 15]], "float32"), device="cpu")
    with wt.Graph() as graph:
        y = wt.matmul(wt.rms_norm(x, eps=0), w.T, activation="relu", epilogue=wt.acc() + x)
        values, indices = wt.topk(y, 1)
    graph.run()
    assert (values.numpy().tolist(), indices.numpy().tolist()) == ([[18]], [[0]])
