"""Groups of rows, routing and triangles, against NumPy."""

import numpy as np
import pytest
from conftest import assert_close

import warptile as wt


def test_each_group_has_its_own_matrix_and_bias(device, noise):
    a, b, bias, ends = noise(20, 8), noise(4, 8, 6), noise(4, 6), np.array([3, 3, 11, 17])
    groups = np.repeat(np.arange(4), np.diff(ends, prepend=0))
    expected = np.einsum("ik,ikn->in", a[:17], b[groups]) + bias[groups]
    result = wt.grouped_matmul(a, b, ends, bias=bias, device=device)
    assert_close(result, np.vstack([expected, np.zeros((3, 6))]))

    out = np.full((20, 6), 7, "float32")
    wt.grouped_matmul(a, b, ends, bias=bias, device=device, out=out)
    assert_close(out, np.vstack([expected, np.full((3, 6), 7)]))


def test_a_layer_of_quantised_experts(device, noise):
    x, choices, weights = (
        noise(5, 32),
        np.array([[2, 0], [0, 0], [1, -1], [2, 3], [9, 1]]),
        noise(5, 2),
    )
    each = [wt.Quantized.from_floats(noise(4, 32), group_size=32, device=device) for _ in range(3)]
    dense = [np.asarray(expert.dequantize()) for expert in each]

    ends, tokens, rows = wt.route(choices, 3, device=device)
    hidden = wt.grouped_matmul(x, wt.Quantized.stacked(each).T, ends, gather=tokens, device=device)
    expected = np.zeros((5, 4))
    for (token, slot), expert in np.ndenumerate(choices):
        if 0 <= expert < 3:
            expected[token] += weights[token, slot] * (dense[expert] @ x[token])
    assert ends.tolist() == [3, 5, 7]
    assert_close(wt.combine(hidden, rows, weights, device=device), expected, 1e-4)


def test_scattered_rows_leave_the_others(device):
    out, a = np.full((4, 1), 9, "float32"), np.array([[1], [2], [3]], "float32")
    ends, rows = np.array([3]), np.array([2, -1, 0])
    wt.grouped_matmul(a, np.ones((1, 1, 1), "float32"), ends, scatter=rows, device=device, out=out)
    assert out.ravel().tolist() == [3, 9, 1, 9]
    with pytest.raises(ValueError, match="rows of `out`"):
        wt.grouped_matmul(a, a.T, ends, scatter=rows, device=device)


def test_a_triangle_is_left_alone_or_mirrored_exactly(device, noise):
    a = noise(37, 9) + 1j * noise(37, 9)
    out = np.full((37, 37), 5, "complex64")
    wt.matmul(a, a.T, triangle="upper", device=device, out=out)
    assert_close(out, np.triu(a @ a.T) + np.tril(np.full((37, 37), 5), -1), 1e-4)

    gram = wt.matmul(a, a.T, conjugate=(False, True), mirrored=True, device=device)
    assert_close(gram, a @ a.conj().T, 1e-4)
    assert (gram == gram.conj().T).all()


def test_a_list_of_products_of_any_sizes(device, noise):
    a, b = [noise(3, 8), noise(70, 5), noise(4)], [noise(8, 9), noise(5, 2), noise(4, 6)]
    out = [None, np.zeros((70, 2), "float32"), None]
    results = wt.matmul_list(a, b, alpha=2, device=device, out=out)
    for result, x, y in zip(results, a, b, strict=True):
        assert_close(result, 2 * x @ y)
    assert results[1] is out[1]
    assert wt.matmul_list([], []) == []
    with pytest.raises(ValueError, match="equally long"):
        wt.matmul_list(a, b[1:])
