import ctypes
import resource
import sys

import numpy as np
import pytest
from capsules import Producer, consume
from conftest import assert_close, run_script

import warptile as wt

VALUES = np.arange(8, dtype="float32")


def test_a_byte_offset_counts_and_null_strides_mean_packed_rows(device):
    shifted = Producer(VALUES.ctypes.data, (2, 2), (2, 1), byte_offset=16)
    assert wt.matmul(shifted, np.eye(2, dtype="float32"), device=device).tolist() == [
        [4, 5],
        [6, 7],
    ]
    packed = Producer(VALUES.ctypes.data, (2, 3))
    assert wt.Tensor(packed, device=device).numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert shifted.loans == packed.loans == [0]


@pytest.mark.parametrize(
    ("shape", "fields", "error", "text"),
    [
        ((2, -1), {}, ValueError, "no memory holds"),
        ((2**62, 2**62), {}, ValueError, "no memory holds"),
        ((4, 4), {"strides": (2**62, 1)}, ValueError, "no memory holds"),
        ((1,) * 6, {}, ValueError, "at most 5 axes"),
        ((2,), {"ndim": -1}, ValueError, "at most 5 axes"),
        ((2,), {"lanes": 2}, TypeError, "no type for"),
        ((2,), {"code": 99}, TypeError, "no type for"),
        ((2,), {"device": (10, 0)}, ValueError, "device type 10"),
    ],
)
def test_a_bad_description_is_refused_and_given_back(shape, fields, error, text):
    producer = Producer(VALUES.ctypes.data, shape, **fields)
    with pytest.raises(error, match=text):
        wt.Tensor(producer, device="cpu")
    assert producer.loans == [0]


def test_an_export_outlives_its_tensor(device, noise):
    a = noise(3, 1, 4)
    exported = np.from_dlpack(wt.Tensor(a, device=device).mT[1:], device="cpu")
    assert_close(exported, a.mT[1:], 0)


def test_a_deleter_needs_no_gil_and_no_interpreter():
    # ctypes gives up the GIL, and the thread is none of Python's.
    libc, thread = ctypes.CDLL(None), ctypes.c_void_p()
    managed = consume(wt.Tensor(VALUES, device="cpu").__dlpack__())
    assert (
        libc.pthread_create(ctypes.byref(thread), None, managed.deleter, ctypes.byref(managed)) == 0
    )
    assert libc.pthread_join(thread, None) == 0
    run_script(
        """
        kept = np.from_dlpack(wt.Tensor.zeros(8, device="cpu"))
        unused = wt.Tensor.zeros(8).__dlpack__()
        late = capsules.consume(wt.Tensor.zeros(8).__dlpack__())
        ctypes.CDLL(None).__cxa_atexit(late.deleter, ctypes.byref(late), None)
        """
    )


def test_exports_that_fail_or_go_unused_leak_nothing():
    tensor = wt.Tensor.zeros(2**18, device="cpu")
    references, before = sys.getrefcount(tensor), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(1000):
        tensor.__dlpack__(max_version=(1, 0))
        for impossible in {"copy": False}, {"dl_device": (2, 0)}, {"stream": 5}:
            with pytest.raises(BufferError):
                tensor.__dlpack__(**impossible)
    assert sys.getrefcount(tensor) == references
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000
