import array

import ml_dtypes
import numpy as np
import pytest
from conftest import assert_close

import warptile as wt

SHAPES = [
    ((5, 7), (7, 3)),
    ((7,), (7,)),
    ((7,), (7, 3)),
    ((5, 7), (7,)),
    ((7,), (2, 4, 7, 3)),
    ((2, 4, 5, 7), (7,)),
    ((2, 4, 5, 7), (7, 3)),
    ((2, 1, 5, 7), (4, 7, 3)),
    ((3, 2, 1, 5, 7), (2, 4, 7, 1)),
    ((5, 7), (1, 1, 7, 3)),
    ((0, 7), (7, 3)),
    ((5, 0), (0, 3)),
    ((0, 5, 7), (7, 3)),
    ((0,), (0,)),
]


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_shapes_are_numpy_s(device, noise, left, right):
    a, b = noise(*left), noise(*right)
    c, bias = noise(*(a @ b).shape), noise(*(a @ b).shape[-1:])
    assert_close(wt.matmul(a, b, device=device), a @ b)
    assert_close(
        wt.matmul(a, b, alpha=2, c=c, beta=-1, bias=bias, device=device), 2 * a @ b - c + bias
    )


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda x: x[::-1, ::-1],
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: np.rec.fromarrays([x, x.astype("i1")]).f0,
        memoryview,
    ],
)
def test_any_arrangement_on_the_host_is_read(device, noise, arrange):
    a, b = arrange(noise(6, 8)), noise(8, 3)
    assert_close(wt.matmul(a, b, device=device), np.asarray(a) @ b)


def test_a_plain_buffer_gives_numpy_s_array():
    result = wt.matmul(array.array("d", [1, 2]), array.array("d", [3, 4]), device="cpu")
    assert (type(result), result.shape, result) == (np.ndarray, (), 11)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        (np.float16, np.float16),
        (np.float64, np.float64),
        (np.complex64, np.complex64),
        (np.int8, np.int32),
        (np.uint8, np.int32),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        (ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16),
        (ml_dtypes.float8_e5m2, ml_dtypes.bfloat16),
    ],
)
def test_types(device, dtype, result):
    a = np.arange(24).reshape(4, 6) % 4
    typed = a.astype(dtype)
    typed.flags.writeable = False
    product = wt.matmul(typed, typed.T, device=device)
    assert product.dtype == result
    assert_close(product, a @ a.T, 0)
    assert wt.matmul(typed, typed.T, dtype=np.complex64, device=device).dtype == np.complex64


def test_out_may_be_strided_or_an_operand(device, noise):
    a, whole = noise(4, 4), np.zeros((4, 8), "float32")
    part = whole[::-1, ::2]
    assert wt.matmul(a, a, out=part, device=device) is part
    wt.matmul(a, a, c=part, beta=2, out=part, device=device)
    wt.matmul(a, a, epilogue=wt.acc() + wt.previous(), out=part, device=device)
    assert_close(part, 4 * a @ a)
    assert not whole[:, 1::2].any()
    wt.matmul(a, a, out=a, device=device)
    assert_close(4 * a, part)


def test_epilogues_take_python_s_operators(device, noise):
    a, b, scale, before = noise(5, 8), noise(8, 6), noise(6), np.zeros((5, 6), "float32")
    x, exact = wt.acc().save(before), a @ b
    epilogue = wt.where(wt.column() <= wt.row(), scale * abs(x) ** 0.5, 1 / (1 + x * x)).clip(-1, 2)
    result = wt.matmul(a, b, epilogue=epilogue, device=device)
    expected = np.where(np.tri(5, 6), scale * abs(exact) ** 0.5, 1 / (1 + exact**2)).clip(-1, 2)
    assert_close(result, expected, 1e-4)
    assert_close(before, exact)


def test_gates_and_conjugates(device, noise):
    a, b = noise(3, 8), noise(8, 10)
    gated = wt.matmul(a, b, activation="relu", gated=True, device=device)
    assert_close(gated, np.maximum(a @ b[:, ::2], 0) * (a @ b[:, 1::2]), 1e-4)
    z = a + 1j * noise(3, 8)
    product = wt.matmul(z, z.T, alpha=1j, conjugate=(False, True), split_k=2, device=device)
    assert_close(product, 1j * z @ z.conj().T)


def test_a_product_is_reduced(device, noise):
    queries, points = noise(2, 9, 16), noise(40, 16)
    squares = (points**2).sum(1)
    distances = squares - 2 * queries @ points.T
    epilogue = squares - 2 * wt.acc()
    least, nearest = wt.matmul_reduce(
        queries, points.T, "min", return_indices=True, epilogue=epilogue, device=device
    )
    assert_close(least, distances.min(-1), 1e-4)
    assert_close(nearest, distances.argmin(-1), 0)
    means = wt.matmul_reduce(queries, points.T, "mean", axis=-2, device=device)
    assert_close(means, (queries @ points.T).mean(-2))


def test_a_plan_names_a_kernel_that_can_be_asked_for(device, noise):
    a, out = noise(64, 64), np.zeros((64, 64), "float32")
    plan = wt.plan(wt.matmul, a, a, split_k=2, out=out, device=device)
    assert str(plan).startswith(plan.kernel)
    assert not out.any()
    assert_close(wt.matmul(a, a, kernel=plan.kernel, device=device), a @ a, 1e-4)
    assert wt.plan(wt.softmax, a, device=device).kernel is None
    if device.backend != "cpu":
        assert plan.source()[0][0].startswith(plan.kernel)


def test_tuning_is_kept_in_a_file(tmp_path, noise):
    a, file = noise(32, 32), tmp_path / "tuning"
    wt.tune(wt.matmul, a, a, device=wt.Device("cpu", tuning_file=file))
    assert "tuned" in str(wt.plan(wt.matmul, a, a, device=wt.Device("cpu", tuning_file=file)))


def test_integers_give_floats_once_they_meet_one():
    a, scale = np.array([[3, 4]], "int8"), np.array([0.01], "float16")
    for options, expected in [
        ({"alpha": 2, "activation": "relu"}, np.int32(50)),
        ({"alpha": 0.01}, np.float32(0.25)),
        ({"bias": scale}, np.float32(25.01)),
        ({"epilogue": wt.acc() * scale}, np.float32(0.25)),
        ({"epilogue": (wt.acc() / 2.2).astype("int8")}, np.int8(11)),
    ]:
        result = wt.matmul(a, a.T, **options)
        assert result.dtype == expected.dtype
        assert_close(result[0, 0], expected, 1e-3)
    assert wt.gather(a, np.array([0]), epilogue=wt.acc() / 2).tolist() == [[1.5, 2]]


def test_a_batch_invariant_row_has_the_same_bits_alone(device, noise):
    a, b = noise(70, 900), noise(900, 40)
    together, alone = (wt.matmul(x, b, batch_invariant=True, device=device) for x in (a, a[3:4]))
    assert_close(together, a.astype("float64") @ b, 1e-4)
    assert together[3].tobytes() == alone.tobytes()


@pytest.mark.parametrize(
    ("precision", "dtype"), [("split_f32", np.float32), ("scaled_bf16", ml_dtypes.bfloat16)]
)
def test_rewritten_factors_keep_their_range(device, precision, dtype):
    a, b = np.full((40, 64), 3 * 2.0**40, dtype), np.full((64, 40), 2.0**-50, dtype)
    assert (wt.matmul(a, b, precision=precision, device=device) == 3 / 16).all()
