"""Convolution and pooling, against PyTorch's."""

import numpy as np
import pytest
from conftest import assert_close
from test_frameworks import imported

import warptile as wt


def reference(name, *arrays, **options):
    torch = imported("torch")
    given = [torch.from_numpy(np.array(x)) if isinstance(x, np.ndarray) else x for x in arrays]
    return getattr(torch.nn.functional, name)(*given, **options).numpy()


def channels_last(x):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)


@pytest.mark.parametrize(
    ("image", "filters", "options"),
    [
        ((2, 6, 19), (4, 6, 5), {"stride": 2, "padding": 3, "dilation": 2}),
        ((2, 8, 7, 6), (12, 4, 3, 2), {"stride": (2, 1), "padding": (1, 0), "groups": 2}),
        ((1, 8, 6, 6), (8, 1, 3, 3), {"padding": "same", "groups": 8}),
        ((2, 3, 4, 5, 6), (5, 3, 2, 3, 3), {"padding": "valid"}),
    ],
)
def test_a_convolution_is_pytorch_s_in_either_layout(device, noise, image, filters, options):
    x, w, bias = noise(*image), noise(*filters), noise(filters[0])
    expected = reference(f"conv{len(image) - 2}d", x, w, bias, **options)
    first = wt.conv(x, w, bias=bias, device=device, **options)
    last = wt.conv(channels_last(x), channels_last(w), bias=bias, device=device, **options)
    assert_close(first, expected, 1e-4)
    assert_close(last, expected, 1e-4)
    assert first.flags.c_contiguous
    assert last.strides[1] == last.itemsize


def test_a_transposed_convolution_is_pytorch_s(device, noise):
    x, w = noise(2, 4, 5, 3), noise(4, 3, 3, 4)
    options = {"stride": (2, 3), "padding": 1, "output_padding": (1, 2), "groups": 2}
    result = wt.conv(x, w, transposed=True, device=device, **options)
    assert_close(result, reference("conv_transpose2d", x, w, **options), 1e-4)


def test_unequal_padding_and_an_epilogue_in_pytorch_s_axes(device, noise):
    ones, scale = np.ones((1, 1, 4, 4), "float32"), noise(2, 1, 1)
    w, out = np.ones((2, 1, 3, 3), "float32"), np.ones((1, 2, 2, 2), "float32")
    for padding in ([(0, 1)], "same"):
        assert wt.conv(ones, w, stride=2, padding=padding, device=device)[0, 0].tolist() == [
            [9, 6],
            [6, 4],
        ]
    wt.conv(ones, w, epilogue=wt.acc() * scale + wt.previous(), device=device, out=out)
    assert_close(out, np.broadcast_to(9 * scale + 1, out.shape))


def test_pooling_is_pytorch_s(device, noise):
    x, options = noise(2, 5, 9, 8), {"stride": 2, "padding": 1}
    assert_close(wt.max_pool(x, 2, device=device), reference("max_pool2d", x, 2))
    for counts in (True, False):
        result = wt.avg_pool(x, 3, count_include_pad=counts, device=device, **options)
        assert_close(result, reference("avg_pool2d", x, 3, count_include_pad=counts, **options))


def test_integers_are_summed_exactly():
    x = np.full((1, 40, 3), -128, "int8")
    result = wt.conv(x, x, device="cpu")
    assert (result.dtype, result.tolist()) == (np.int32, [[[120 * 128 * 128]]])


def test_mistakes_are_named(noise):
    x, w = noise(1, 4, 5, 5), noise(2, 4, 3, 3)
    for options, text in [
        ({"stride": (1, 2, 3)}, "stride has 3 numbers"),
        ({"stride": 0}, "stride must be from 1"),
        ({"padding": -1}, "padding must be from 0"),
        ({"padding": "full"}, "'same' or 'valid'"),
        ({"dilation": 3}, "spans 7 pixels"),
        ({"groups": 2}, "read 8 channels"),
        ({"output_padding": 1}, "only a transposed"),
    ]:
        with pytest.raises(ValueError, match=text):
            wt.conv(x, w, device="cpu", **options)
    with pytest.raises(ValueError, match="a batch, channels and spatial axes"):
        wt.max_pool(x[0, 0], 2, device="cpu")
