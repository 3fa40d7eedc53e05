"""What test_streams.py runs, each in a process with the mock driver and a stand-in for CuPy."""

import contextlib
import ctypes as c
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from capsules import Producer, consume

import warptile as wt

driver = c.CDLL("libcuda.so")
driver.mock_journal.restype = c.c_char_p


def made(function, *arguments):
    handle = c.c_uint64()
    assert function(c.byref(handle), *arguments) == 0
    return handle.value


driver.cuCtxPushCurrent_v2(c.c_void_p(made(driver.cuDevicePrimaryCtxRetain, 0)))
STREAM = made(driver.cuStreamCreate, 0)
CAPTURES = []
ARENA = [made(driver.cuMemAlloc_v2, c.c_size_t(1 << 30))]


def on_card(kind, shape, dtype="float32"):
    ARENA.append(ARENA[-1] + -(-4 * math.prod(shape) // 256) * 256)
    fields = {"code": 1, "bits": 8} if dtype == np.uint8 else {}
    return kind(ARENA[-2], shape, device=(2, 0), **fields)


class Address(int):
    ptr = property(int)


class Array(Producer):
    __module__ = "cupy"
    dtype = "float32"

    def __init__(self, data, shape, strides=None, **fields):
        super().__init__(data, shape, strides, **fields)
        self.data, self.strides = Address(data), strides


sys.modules["cupy"] = SimpleNamespace(
    ndarray=Array,
    empty=lambda shape, dtype: on_card(Array, shape, dtype),
    cuda=SimpleNamespace(
        get_current_stream=lambda _: SimpleNamespace(
            ptr=STREAM, is_capturing=lambda: bool(CAPTURES)
        ),
        Device=contextlib.nullcontext,
    ),
)


def journal():
    lines = driver.mock_journal().decode().splitlines()
    return [line for line in lines if not line.startswith(("compile", "load"))]


def verbs():
    return [line.split()[0] for line in journal()]


def settled(value):
    wt.Device("cuda").wait()
    journal()
    return value


@contextlib.contextmanager
def captured():
    driver.cuStreamBeginCapture_v2(c.c_void_p(STREAM), 0)
    CAPTURES.append(c.c_void_p())
    yield CAPTURES[0]
    driver.cuStreamEndCapture(c.c_void_p(STREAM), c.byref(CAPTURES.pop()))


def replay(graph):
    journal()
    driver.cuGraphLaunch(graph, c.c_void_p(STREAM))
    driver.cuStreamSynchronize(c.c_void_p(STREAM))
    return verbs()


def a_framework_s_arrays_only_launch_on_its_stream():
    a, b = settled([on_card(Array, (64, 512)), on_card(Array, (512, 32))])
    result = wt.matmul(a, b, split_k=1)
    (launch,) = journal()
    assert launch.endswith(f"on {STREAM} with {a.data} {b.data}")
    assert (type(result), result.shape, a.loans, a.streams) == (Array, (64, 32), [0], [-1])
    # Their workspaces are the framework's too.
    wt.matmul(a, b, bias=on_card(Array, (32,)), split_k=4)
    wt.matmul(a, b, c=result, split_k=4)
    wt.softmax(on_card(Array, (1, 100_000)))
    assert verbs() == ["launch"] * 6


def a_repeated_call_imports_nothing_and_any_change_is_seen():
    a, b, out = settled([on_card(Array, (64, 64)) for _ in range(3)])

    def launched(x=a, y=b, **options):
        before = len(x.streams)
        assert wt.matmul(x, y, **{"out": out, "split_k": 1} | options) is options.get("out", out)
        return journal(), len(x.streams) > before

    first, _ = launched()
    assert launched() == (first, False)
    turned = Array(a.data, a.shape, (1, 64), device=a.place)
    changes = [{"x": turned}, {"y": a}, {"out": on_card(Array, a.shape)}, {"bias": a}]
    changes += [{"alpha": 2}, {"activation": "relu"}, {"precision": "tf32"}]
    changes += [{"batch_invariant": True}]
    assert all(launched(**change)[1] for change in changes)
    with pytest.raises(ValueError, match="`out` has"):
        launched(out=on_card(Array, (1, 64)))
    for index in range(wt._repeats.MOST_KEPT):
        launched(alpha=3.0 + index)
    assert (len(wt._repeats.kept), launched()) == (wt._repeats.MOST_KEPT, (first, True))


def a_call_with_a_workspace_repeats_only_in_the_same_one():
    a, out = settled([on_card(Array, (512, 512)) for _ in range(2)])
    cupy, spare = sys.modules["cupy"], on_card(Array, (1 << 20,))

    def launched(within):
        def empty(shape, dtype):
            if within is None:
                raise MemoryError
            return Array(within.data, shape, device=(2, 0), code=1, bits=8)

        cupy.empty, before = empty, len(a.streams)
        wt.matmul(a, a, out=out, split_k=2)
        return journal(), len(a.streams) > before

    first, _ = launched(spare)
    assert launched(spare) == (first, False)
    moved, is_new = launched(on_card(Array, spare.shape))
    assert is_new
    assert str(spare.data) in str(first)
    assert str(spare.data) not in str(moved)
    assert launched(spare) == (first, False)
    with pytest.raises(MemoryError):
        launched(None)


def a_first_call_may_be_captured():
    a = on_card(Array, (64, 64))
    with captured() as graph:
        weight = wt.Tensor(np.ones((64, 64), "float32"), device="cuda")
        wt.matmul(wt.matmul(a, a, split_k=2), weight, split_k=1)
        with pytest.raises(ValueError, match="cannot be captured"):
            wt.matmul(a, weight.numpy())
        del weight
    assert len(wt._frameworks.framework_of(a).captured) == 1
    wt.Device("cuda").wait()
    assert replay(graph) == ["run"] * 3 + ["wait"]


def a_tensor_orders_the_two_streams():
    weight = settled(wt.Tensor.zeros((64, 64), device="cuda"))
    wt.matmul(on_card(Array, (64, 64)), weight, split_k=1)
    before, _, after = journal()
    assert (before, after) == (f"delay {STREAM}", f"delay {weight.device.stream}")
    del weight
    wt.Device("cuda").wait()
    assert verbs() == ["free", "run", "wait"]


def a_graph_runs_on_the_current_stream():
    a = on_card(Array, (64, 64))
    with wt.Graph() as graph:
        wt.softmax(wt.matmul(a, a, split_k=1))
    settled(graph).run()
    driver.cuStreamSynchronize(c.c_void_p(STREAM))
    assert (verbs(), a.loans) == (["run", "run", "wait"], [1])
    with captured() as theirs:
        graph.run()
    assert replay(theirs) == ["run", "run", "wait"]
    del graph
    assert a.loans == [0]


def arrays_with_no_stream_are_held_until_they_are_read():
    a = settled(on_card(Producer, (64, 64)))
    result = wt.matmul(a, a)
    assert (type(result), a.streams, a.loans) == (wt.Tensor, [result.device.stream], [1])
    assert "wait" not in verbs()
    result.device.wait()
    assert a.loans == [0]
    with pytest.raises(TypeError, match="two libraries"):
        wt.matmul(on_card(Array, (64, 64)), a)
    with pytest.raises(ValueError, match="negative strides"):
        wt.softmax(Array(a.data + 4, (2,), (-1,), device=(2, 0)))


def an_export_has_its_consumer_wait():
    tensor = settled(wt.Tensor.zeros((4, 4), device="cuda"))
    whole, part = consume(tensor.__dlpack__(stream=STREAM)), consume(tensor[1:].__dlpack__())
    assert journal() == [f"delay {STREAM}", "delay 1"]
    assert (tuple(whole.tensor.device), part.tensor.data - whole.tensor.data) == ((2, 0), 16)
    del tensor
    whole.deleter(c.addressof(whole))
    part.deleter(c.addressof(part))
    assert verbs() == ["delay", "free"]


def other_backends_reach_the_card_through_the_host():
    a = settled(on_card(Array, (8, 8)))
    assert type(wt.matmul(a, a, device="cpu")) is Array
    copies = [line for line in journal() if line.startswith("launch copy")]
    assert [f"on {STREAM} " in line for line in copies] == [True] * 2
