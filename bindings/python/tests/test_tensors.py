import contextvars

import numpy as np
import pytest
from conftest import assert_close

import warptile as wt


def test_a_tensor_stays_on_its_device(device, noise):
    a = noise(4, 6)
    x = wt.Tensor(a, device=device)
    y = wt.softmax(x @ a.T)
    assert (type(y), y.device, y.shape, y.dtype) == (wt.Tensor, device, (4, 4), "float32")
    assert type(wt.matmul(a, x.T)) is np.ndarray
    assert_close(wt.Tensor(y, "float16", device="cpu"), wt.softmax(a @ a.T, device="cpu"), 1e-3)


def test_a_name_always_gives_the_same_device(device):
    assert wt.Device(device.backend) is wt.Device(f"{device.backend}:{device.index}") is device
    assert wt.Device() is wt.Device(wt.Device().backend)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1],
        lambda x: x[-1, 2, 3, ...],
        lambda x: x[..., 1::2],
        lambda x: x[None, :, 1:][0, 1],
        lambda x: x[:, 3:],
        lambda x: x.reshape(-1, 2)[5:],
        lambda x: x.T,
        lambda x: x.mT,
    ],
)
def test_views_are_numpy_s(device, noise, view):
    a = noise(2, 3, 4)
    x = wt.Tensor(a, device=device)
    assert_close(view(x), view(a), 0)
    view(x)[...] = view(a)[...] = 7
    assert_close(x.permute(2, 0, 1), a.transpose(2, 0, 1), 0)


def test_a_copy_is_packed_and_its_own(device, noise):
    a = noise(3, 1)
    for source in np.broadcast_to(a, (3, 4)), np.asfortranarray(a.repeat(4, 1)):
        x = wt.Tensor(source, device=device)
        y = wt.Tensor(x)
        x.reshape(12)[:] = noise(12)
        assert_close(y, source, 0)


def test_narrow_integers_live_in_tensors(device):
    a = np.arange(-8, 8, dtype="int8").reshape(2, 8)
    x = wt.Tensor(a, "int4", device=device)
    assert_close(x @ x.T, a.astype(int) @ a.T, 0)
    with pytest.raises(TypeError, match="no packed int4"):
        x.numpy()


def test_an_output_may_share_a_tensor_but_not_its_elements(device):
    x = wt.Tensor(np.ones((4, 8), "float32"), device=device)
    left, right = x[:, :4], x[:, 4:]
    wt.matmul(left, left, c=right, out=right)
    wt.evaluate(wt.load(x) + 1, out=x)
    assert x.numpy()[0].tolist() == [2] * 4 + [6] * 4
    for overlapping in (
        lambda: wt.matmul(left, left, out=x[:, 3:7]),
        lambda: wt.copy(left.T, out=left),
        lambda: wt.rms_norm(right, residual=left, out=left),
    ):
        with pytest.raises(ValueError, match=r"overlaps|two outputs"):
            overlapping()


def test_a_graph_replays_what_it_recorded(device):
    x = wt.Tensor(np.array([[2]], "float32"), device=device)
    with wt.Graph() as step:
        y = x @ x
        x[:] = wt.load(y) - wt.Tensor(np.ones(1, "float32"))
    with wt.Graph() as twice:
        step.run()
        step.run()
    assert x.numpy() == 2
    step.run()
    del step
    twice.run()
    assert (x.numpy(), y.numpy()) == (63, 64)


def test_a_graph_refuses_what_it_could_not_replay():
    x, graph = wt.Tensor.zeros((2, 2), device="cpu"), wt.Graph()
    with pytest.raises(ValueError, match="holds only Tensors"), graph:
        wt.matmul(x, x.numpy())
    with pytest.raises(RuntimeError, match="not been recorded"):
        graph.run()
    assert_close(x @ np.ones(2, "float32"), [0, 0])


def test_a_graph_takes_copies_on_its_device_and_nothing_after_its_block():
    x = wt.Tensor(np.array([[3]]), "int8", device="cpu")
    with wt.Graph() as graph:
        y, later = wt.Tensor(x @ x, "float16"), contextvars.copy_context()
    x[0] = np.array([4])
    graph.run()
    assert (y.numpy(), later.run(wt.matmul, x, x).numpy()) == (16, 16)
