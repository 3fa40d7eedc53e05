"""Quantised weights, against the `gguf` package and the formats' own definitions."""

import numpy as np
import pytest
from conftest import assert_close
from test_frameworks import imported

import warptile as wt

# Where each type's blocks have an f16.
HALVES = {
    **dict.fromkeys(["q4_0", "q5_0", "q8_0", "iq4_nl", "iq4_xs"], (0,)),
    **dict.fromkeys(["q4_1", "q5_1", "q4_k", "q5_k"], (0, 2)),
    "q6_k": (208,),
    "mxfp4": (),
}
random = np.random.default_rng(0)


def packed(values, bits):
    """Along the last axis, lowest bits first, in words."""
    stream = (values[..., None] >> np.arange(bits) & 1).astype(np.uint8)
    return np.packbits(stream.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")


def words(values, bits):
    return packed(values, bits).view(np.int32)


def check(w, expected):
    """Its values are `expected`, and so are those that a product uses."""
    assert w.shape == expected.shape == w.T.shape[::-1]
    assert_close(w.dequantize().numpy(), expected, 1e-6)
    x = random.standard_normal((3, expected.shape[1])).astype(np.float32)
    assert_close(
        wt.matmul(x, w.T) / abs(expected).max(), x @ expected.T / abs(expected).max(), 1e-4
    )


@pytest.mark.parametrize("name", HALVES)
def test_gguf_s_blocks_have_the_values_that_its_package_gives(name):
    gguf = imported("gguf")
    kind = gguf.GGMLQuantizationType[name.upper()]
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (24, 1024 // length, size), np.uint8)
    for at in HALVES[name]:
        scales = random.standard_normal((*blocks.shape[:2], 1)).astype(np.float16)
        blocks[..., at : at + 2] = scales.view(np.uint8)
    if name == "mxfp4":
        blocks[..., 0] %= 200
    blocks = blocks.reshape(24, -1)
    w, expected = wt.Quantized.from_gguf(blocks, name, "cpu"), gguf.quants.dequantize(blocks, kind)
    np.testing.assert_array_equal(w.dequantize().numpy(), expected)
    assert w.nbytes <= 1.1 * blocks.nbytes
    check(w, expected)


@pytest.mark.parametrize(
    ("bits", "version", "shuffled"), [(4, 1, True), (4, 2, False), (8, 1, False)]
)
def test_gptq(device, bits, version, shuffled):
    q, z = random.integers(0, 2**bits, (160, 16)), random.integers(1, 2**bits, (3, 16))
    scales, groups = random.random((3, 16)).astype(np.float16), np.arange(160) // 64
    groups = random.permutation(groups) if shuffled else groups
    layer = words(q.T, bits).T, words(z - (version == 1), bits), scales, groups
    name = "gptq" if version == 1 else "gptq_v2"
    w = wt.Quantized.from_gptq(*layer, checkpoint_format=name, device=device)
    check(w, (scales[groups] * (q - z[groups])).T)


def test_awq():
    q, z = random.integers(0, 16, (64, 16)), random.integers(0, 16, (2, 16))
    scales, order = random.random((2, 16)).astype(np.float16), [0, 2, 4, 6, 1, 3, 5, 7]
    qweight, qzeros = (words(x.reshape(-1, 2, 8)[..., order].reshape(-1, 16), 4) for x in (q, z))
    w = wt.Quantized.from_awq(qweight, qzeros, scales, device="cpu")
    check(w, (scales.repeat(32, 0) * (q - z.repeat(32, 0))).T)


def test_onnx_s_and_mlx_s_groups():
    q, z = random.integers(0, 16, (5, 96)), random.integers(0, 16, (5, 3))
    scales, biases = random.random((2, 5, 3)).astype(np.float32)
    s, options = scales.repeat(32, 1), {"bits": 4, "group_size": 32, "device": "cpu"}
    onnx = packed(q, 4).reshape(5, 3, 16), scales.ravel()
    check(wt.Quantized.from_groups(*onnx, k=70, **options), (s * (q - 8))[:, :70])
    w = wt.Quantized.from_groups(*onnx, zero_points=packed(z, 4), **options)
    check(w, s * (q - z.repeat(32, 1)))
    w = wt.Quantized.from_groups(words(q, 4).view(np.uint32), scales, biases=biases, **options)
    check(w, s * q + biases.repeat(32, 1))


def test_blocks_of_fp8_agree_with_pytorch(device):
    torch = imported("torch")
    torch.manual_seed(0)
    codes, scales = torch.randn(130, 200).to(torch.float8_e4m3fn), torch.rand(2, 2)
    dense = codes.float() * scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[:130, :200]
    w, x = wt.Quantized.from_block_fp8(codes, scales, device=device), torch.randn(4, 200)
    check(w, dense.numpy())
    x_codes, x_scales = wt.quantize(x, device=device)
    assert_close(x_scales[:, 1], x[:, 128:].abs().amax(1) / 448)
    rounded = x_codes.float() * x_scales.repeat_interleave(128, 1)[:, :200]
    assert_close(rounded, x, 1 / 16)
    y = wt.matmul(x_codes, w.T, a_scales=x_scales)
    assert y.dtype == torch.bfloat16
    assert_close(y.float() / 8, rounded @ dense.T / 8, 0.02)


def test_weights_serve_every_form_of_product_and_a_gather(device, noise):
    gate, up = (wt.Quantized.from_floats(noise(6, 64), group_size=32, device=device) for _ in "ab")
    g, u, x = gate.dequantize().numpy(), up.dequantize().numpy(), noise(2, 3, 64)
    both = wt.Quantized.alternating_rows(gate, up)
    assert_close(
        wt.matmul(x, both.T, gated=True, activation="relu"),
        np.maximum(x @ g.T, 0) * (x @ u.T),
        1e-4,
    )
    assert_close(wt.matmul(x[0, 0], gate.T, bias=g[:, 0]), g @ x[0, 0] + g[:, 0], 1e-4)
    assert_close(wt.matmul_reduce(x, gate.T, "sum", axis=-2), (x @ g.T).sum(-2), 1e-4)
    assert_close(wt.gather(gate, np.array([[5, 0]])), g[[[5, 0]], :])
    assert wt.matmul(x.astype("float16"), gate.T).dtype == np.float16
    assert_close(gate.T.dequantize().numpy(), g.T)


def test_a_float_takes_a_narrower_type(device):
    x, w = random.integers(-9, 9, (2, 32, 32))
    for a, b, result in [("float16", "int8", "float16"), ("int8", "float32", "float32")]:
        y = wt.matmul(x.astype(a), w.astype(b).T, device=device)
        assert y.dtype == result
        np.testing.assert_array_equal(y, x @ w.T)


def test_mistakes_are_named(noise):
    w, x = wt.Quantized.from_floats(noise(4, 32), device="cpu"), noise(2, 32)
    blocks, whole = np.zeros((2, 18), np.uint8), np.zeros((1, 8), np.int32)
    for call, text in [
        (lambda: wt.matmul(x, w), "transposed"),
        (lambda: wt.matmul(w, x.T), "second factor"),
        (lambda: wt.matmul(x[:, :8], w.T), "equally long"),
        (lambda: wt.matmul(x.astype("float64"), w.T), "f16, bf16 or f32"),
        (lambda: wt.matmul(x, w.T, device=wt.Device("cpu", threads=1)), "the weights are on"),
        (lambda: wt.Quantized.from_gguf(blocks, "q3_k"), "unknown GGUF type"),
        (lambda: wt.Quantized.from_gguf(blocks, "q4_k"), "blocks of 144 bytes"),
        (lambda: wt.Quantized.from_gguf(x, "q4_0"), "must be u8"),
        (lambda: wt.Quantized.from_awq(whole, whole[:, :1], noise(1, 8)), "qweight has 1 columns"),
        (lambda: wt.Quantized.from_floats(x * np.inf), "only finite"),
        (lambda: wt.Quantized(), "from_gguf"),
    ]:
        with pytest.raises((ValueError, TypeError), match=text):
            call()
