"""Attention, against PyTorch's."""

import numpy as np
import pytest
from conftest import assert_close
from test_frameworks import imported

import warptile as wt


def reference(q, k, v, mask=None, **options):
    torch = imported("torch")
    given = [None if x is None else torch.from_numpy(np.array(x)) for x in (q, k, v, mask)]
    function = torch.nn.functional.scaled_dot_product_attention
    return function(*given, enable_gqa=True, **options).numpy()


def test_masks_and_windows_hide_what_pytorch_s_would(device, noise):
    q, k, v = noise(2, 4, 5, 16), noise(2, 2, 9, 16), noise(2, 2, 9, 8)
    distance, added = np.arange(9) - np.arange(5)[:, None] - 4, noise(4, 5, 9)
    for ours, theirs in [
        ({"scale": 0.5}, {"scale": 0.5}),
        ({"causal": True, "top_left": True}, {"is_causal": True}),
        ({"causal": True}, {"mask": distance <= 0}),
        ({"window": (2, None), "causal": True}, {"mask": (distance >= -2) & (distance <= 0)}),
        ({"window": 1}, {"mask": abs(distance) <= 1}),
        ({"mask": added}, {"mask": added}),
        ({"mask": added > 0}, {"mask": added > 0}),
        ({"mask": wt.column() < 3}, {"mask": np.arange(9)[None] < 3}),
    ]:
        assert_close(wt.attention(q, k, v, device=device, **ours), reference(q, k, v, **theirs))


def test_a_paged_cache_gives_the_result_of_a_plain_one(device, noise):
    q, pool = noise(2, 2, 1, 8), noise(6, 4, 1, 8).swapaxes(1, 2)
    table, lengths = np.array([[4, 1, 0], [5, 2, 3]]), np.array([12, 5])
    plain = pool[table].swapaxes(1, 2).reshape(2, 1, 12, 8)
    expected = reference(q, plain, plain, np.arange(12) < lengths[:, None, None, None])
    pool[3] = np.nan
    result = wt.attention(q, pool, pool, key_lengths=lengths, block_table=table, device=device)
    assert_close(result, expected)


def test_packed_sequences_sinks_and_the_log_sum_exp(device, noise):
    x, starts, sink = noise(1, 7, 4), np.array([0, 3, 7], "int32"), np.ones(1, "float32")
    options = {"query_starts": starts, "key_starts": starts, "sinks": sink, "softcap": 2}
    result, lse = wt.attention(x, x, x, return_lse=True, device=device, **options)
    for own in (slice(0, 3), slice(3, 7)):
        weights = np.exp(2 * np.tanh(x[0, own] @ x[0, own].T / 4))
        total = weights.sum(1) + np.e
        assert_close(result[0, own], weights @ x[0, own] / total[:, None])
        assert_close(lse[0, own], np.log(total))


def test_mistakes_are_named(noise):
    x = noise(3, 4, 8)
    for options, text in [
        ({"window": (1, 2, 3)}, "a window is"),
        ({"window": -2}, "a window is"),
        ({"key_lengths": x}, "must hold integers"),
        ({"mask": noise(5, 4)}, "the mask is 5x4"),
    ]:
        with pytest.raises(ValueError, match=text):
            wt.attention(x, x, x, device="cpu", **options)
    with pytest.raises(ValueError, match="a length and a width"):
        wt.attention(x[0, 0], x, x, device="cpu")
