import numpy as np
import pytest
from conftest import assert_close

import warptile as wt


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize("shape", [(7,), (2, 3, 33), (1, 20_000), (0, 5)])
def test_softmax_and_norms(device, noise, shape):
    x, w, b = noise(*shape), noise(shape[-1]), noise(shape[-1])
    exact = x.astype(float)
    assert_close(wt.softmax(x, device=device), softmax(exact))
    rms = exact / np.sqrt((exact**2).mean(-1, keepdims=True) + 1e-6)
    assert_close(wt.rms_norm(x, w, device=device), rms * w)
    centered = exact - exact.mean(-1, keepdims=True)
    layer = centered / np.sqrt((centered**2).mean(-1, keepdims=True) + 0.5)
    assert_close(wt.layer_norm(x, w, b, 0.5, device=device), layer * w + b)


def test_a_residual_is_written_back(device, noise):
    x, residual = noise(3, 8), noise(3, 8)
    total = x + residual
    result = wt.rms_norm(x, residual=residual, dtype="float16", device=device)
    assert_close(residual, total, 0)
    assert_close(result, wt.rms_norm(total, device=device), 1e-3)


def test_an_input_may_be_an_expression(device, noise):
    scores = noise(2, 4, 4)
    causal = wt.where(wt.column() <= wt.row(), wt.load(scores) / 2, -np.inf)
    assert_close(
        wt.softmax(causal, device=device), softmax(np.where(np.tri(4), scores / 2, -np.inf))
    )
    lengths = wt.reduce(wt.load(scores) * scores, "sum", epilogue=wt.acc().sqrt(), device=device)
    assert_close(lengths, np.linalg.norm(scores, axis=-1))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "argmax", "argmin"])
def test_reductions(device, noise, name):
    for x in noise(2, 3, 50), noise(9), (noise(4, 300) * 30).astype("int8"):
        assert_close(wt.reduce(x, name, device=device), getattr(x, name)(-1))


def test_topk(device, noise):
    x = noise(3, 100)
    for largest, order in (True, np.argsort(-x)[:, :5]), (False, np.argsort(x)[:, :5]):
        values, indices = wt.topk(x, 5, largest=largest, device=device)
        assert (indices.dtype, indices.tolist()) == (np.int32, order.tolist())
        assert_close(values, np.take_along_axis(x, order, -1), 0)


def test_gather_and_scatter_take_wide_indices(device, noise):
    table, tokens = noise(6, 4), np.array([[5, 0, 2], [2**32, -1, 1]])
    expected = table[tokens.clip(0, 5)] * ((tokens >= 0) & (tokens < 6))[..., None]
    assert_close(wt.gather(table, tokens, device=device), expected, 0)
    assert_close(wt.gather(table, np.int64(3), device=device), table[3], 0)
    cache, keys = np.ones((2, 3, 4), "float32"), noise(2, 1, 4)
    wt.scatter(keys, np.array([1]), out=cache, device=device)
    assert_close(cache, np.concatenate([np.ones_like(keys), keys, np.ones_like(keys)], 1), 0)
    wt.scatter(keys, np.array([2]), epilogue=wt.acc() + keys, out=cache, device=device)
    assert_close(cache[:, 2:], 2 * keys, 0)


def test_the_parts_of_a_complex_number_are_attributes(device):
    z = wt.load(np.array([3 + 4j], "complex64"))
    assert_close(wt.evaluate(z.real - 2 * z.imag, dtype="float32", device=device), [-5], 0)


def test_an_expression_s_type_holds_its_value(device):
    whole, half = np.array([100, -3], "int8"), np.array([[0.5], [2]], "float16")
    for expression, dtype, expected in [
        (wt.load(whole) * 2, "int32", [200, -6]),
        (wt.load(whole) / 2, "float32", [50, -1.5]),
        (wt.load(whole) * half, "float16", whole * half),
        (wt.load(half) + np.ones(2, "float32"), "float32", half + np.ones(2)),
        (wt.load(half) * 1j, "complex64", half * 1j),
        (wt.load(half).astype("int8"), "int8", [[0], [2]]),
        (wt.load(half).astype("float32") * 1e5, "float32", [[5e4], [2e5]]),
        (wt.load(half) > 1, "int32", [[0], [1]]),
        (wt.where(whole > 0, 1, 2), "int32", [1, 2]),
    ]:
        result = wt.evaluate(expression, device=device)
        assert result.dtype == dtype
        assert_close(result, expected)


def test_every_function_is_the_one_that_it_names(noise):
    x = abs(noise(9)) + 0.1
    e = wt.load(x)
    names = ["exp", "log", "sqrt", "sin", "cos", "tanh", "conj"]
    cases = [(getattr(e, name)(), getattr(np, name)(x)) for name in names]
    cases += [(e.real, x), (e.imag, 0 * x)]
    cases += [(e.rsqrt(), x**-0.5), (e.silu(), x / (1 + np.exp(-x))), (-e, -x), (2**e, 2**x)]
    cases += [(1 - e, 1 - x), (e > 1, x > 1), (e >= x, x >= x), (e < 1, x < 1), (e != x, x < 0)]
    for expression, expected in cases:
        assert_close(wt.evaluate(expression, device="cpu"), expected)
