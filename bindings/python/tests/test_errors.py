import functools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import assert_close, opened, run_script

import warptile as wt

X = np.ones((2, 3), "float32")
FROZEN = np.broadcast_to(X[0, :2], (2, 2))
DEEP = functools.reduce(lambda x, _: x + 1, range(5000), wt.load(X))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: wt.matmul(X, X), ValueError, "the inner sizes differ"),
        (lambda: wt.matmul(X, X[0, :2]), ValueError, "the inner sizes differ"),
        (lambda: wt.matmul(X, X.T.astype("int32")), ValueError, "A is f32 but B is i32"),
        (lambda: wt.matmul(X, X.T, bias=X[0]), ValueError, "does not broadcast"),
        (lambda: wt.matmul(X[None], X.T, bias=np.ones((2, 1, 2), "f4")), ValueError, "broadcast"),
        (lambda: wt.matmul(X, X.T, activation="swish"), ValueError, "the activations are"),
        (lambda: wt.matmul(X, X.T, gated=True), ValueError, "needs an activation"),
        (lambda: wt.matmul(X, X.T, precision="low"), ValueError, "the choices are"),
        (lambda: wt.matmul(X, X.T, split_k=-1), ValueError, "split_k must be"),
        (lambda: wt.matmul(X, X.T, beta=0.5), ValueError, "beta scales c"),
        (lambda: wt.conv(X[None], X[None], bias=X[:1]), ValueError, "one element for each filter"),
        (lambda: wt.matmul(X, X.T, out=X), ValueError, "`out` has"),
        (lambda: wt.matmul(X, X.T, out=FROZEN), ValueError, "read-only"),
        (lambda: wt.matmul(X, X.T, dtype="float80"), TypeError, "no type"),
        (lambda: wt.matmul(X, X.T, device="tpu"), ValueError, "unknown backend"),
        (lambda: wt.matmul(X, X.T, device="cpu:-1"), ValueError, "names no device"),
        (lambda: wt.matmul(X, X.T, device="cuda:99"), RuntimeError, "driver|no cuda device"),
        (lambda: wt.matmul(X, X.T, device=0), TypeError, "a device is"),
        (lambda: wt.matmul(X, X[0, 0]), ValueError, "no axes"),
        (lambda: wt.matmul(X, [[1.0]]), TypeError, "a list is no array"),
        (lambda: wt.matmul(X, None), TypeError, "is no array"),
        (lambda: wt.matmul(X.astype("int64"), X.T), TypeError, "no type for int64"),
        (lambda: wt.matmul(X.astype(object), X.T), TypeError, "no type for object"),
        (lambda: wt.softmax(np.ma.array(X)), TypeError, "mask"),
        (lambda: wt.softmax(wt.previous() + X), ValueError, "`out`, which is not given"),
        (lambda: wt.rms_norm(X, eps=float("nan")), ValueError, "epsilon"),
        (lambda: wt.rms_norm(X, residual=X, out=X), ValueError, "two outputs"),
        (lambda: wt.copy(X, out=X > 0), TypeError, "no type 'bool'"),
        (lambda: wt.softmax(X, out=X > 0), ValueError, "booleans"),
        (lambda: wt.reduce(X, "median"), ValueError, "the choices are"),
        (lambda: wt.topk(X, 4), ValueError, "no top 4"),
        (lambda: wt.topk(X, -1), ValueError, "k must be"),
        (lambda: wt.gather(X, X[0]), ValueError, "must be integers"),
        (lambda: wt.evaluate(DEEP), ValueError, "more than 256"),
        (lambda: 0 < wt.acc() < 1, TypeError, "use warptile.where"),
        (lambda: wt.Tensor.zeros((2**30, 2**20)), MemoryError, "cannot make"),
        (lambda: wt.Tensor.zeros((2**62,) * 3), MemoryError, "too many"),
        (lambda: wt.Tensor(X)[[0]], TypeError, "use warptile.gather"),
        (lambda: wt.Tensor(X)[::-1], ValueError, "negative step"),
        (lambda: wt.Tensor(X).T.reshape(6), ValueError, "no strides"),
        (lambda: wt.copy(wt.Tensor(X), device=wt.Device("cpu", threads=1)), ValueError, "another"),
    ],
)
def test_bad_input_is_named(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_threads_share_a_device(device, noise):
    a = noise(16, 512)

    def work(scale):
        return wt.matmul(a * scale, a.T, split_k=4, device=device)

    with ThreadPoolExecutor(4) as pool:
        for scale, result in enumerate(pool.map(work, range(40))):
            assert_close(result, scale * a @ a.T, 1e-2)


def test_the_gil_is_free_while_the_device_works(noise):
    x, ticks, done = wt.Tensor(noise(1024, 1024), device="cpu"), [], threading.Event()

    def tick():
        while not done.wait(0.0005):
            ticks.append(time.perf_counter())

    with wt.Graph() as graph:
        for _ in range(8):
            x @ x
    thread = threading.Thread(target=tick)
    thread.start()
    start = time.perf_counter()
    graph.run()
    end = time.perf_counter()
    done.set()
    thread.join()
    assert any(start + (end - start) / 4 < at < end - (end - start) / 4 for at in ticks)


def test_after_a_fork_the_cpu_works_and_a_gpu_refuses():
    opened("wgpu")
    run_script(
        """
        x = np.ones((256, 256), "float32")
        on_gpu, on_cpu = wt.Tensor(x, device="wgpu"), wt.Tensor(x, device="cpu")
        on_cpu @ on_cpu
        if os.fork() == 0:
            signal.alarm(60)
            assert (on_cpu @ on_cpu).numpy()[0, 0] == (on_cpu @ wt.Tensor(x)).numpy()[0, 0] == 256
            for refused in on_gpu.numpy, lambda: wt.matmul(x, x, device="wgpu"):
                with pytest.raises(RuntimeError, match="fork"):
                    refused()
            del on_gpu, on_cpu, refused
            os._exit(0)
        assert os.wait()[1] == 0
        assert on_gpu.numpy()[0, 0] == 1
        """
    )
