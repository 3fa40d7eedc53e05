"""PyTorch, JAX and CuPy: on the host, and on a CUDA card where there is one."""

import copy
import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_close, need, opened

import warptile as wt


def imported(name, tool="frameworks"):
    try:
        return importlib.import_module(name)
    except ImportError as why:
        need(tool, why)


@pytest.fixture
def torch():
    module = imported("torch")
    importlib.import_module("warptile.torch")
    module.manual_seed(0)
    return module


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    return opened(request.param).backend


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("name", ["matmul", "mm", "bmm", "addmm", "nn.functional.linear"])
def test_pytorch_s_own_samples_agree(torch, place, name, dtype):
    ours = {
        "addmm": lambda c, a, b, alpha=1, beta=1: wt.matmul(a, b, c=c, alpha=alpha, beta=beta),
        "nn.functional.linear": lambda x, w, bias=None: wt.matmul(x, w.t(), bias=bias),
    }.get(name, wt.matmul)
    every = imported("torch.testing._internal.common_methods_invocations").op_db
    info, dtype = next(info for info in every if info.name == name), getattr(torch, dtype)
    samples = list(info.sample_inputs(place, dtype))
    assert samples
    for sample in samples + [sample.noncontiguous() for sample in samples]:
        operands = [sample.input, *sample.args]
        exact = info.op(*(x.double() for x in operands), **sample.kwargs)
        tolerance = {"rtol": torch.finfo(dtype).eps, "atol": 1e-3}
        torch.testing.assert_close(ours(*operands, **sample.kwargs), exact.to(dtype), **tolerance)


def test_pytorch_s_types_and_flags(torch, place, device):
    x = torch.randint(-3, 4, (8, 16), device=place)
    for dtype in torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.int8:
        result = wt.matmul(x.to(dtype), x.to(dtype).T, dtype=torch.float32, device=device)
        torch.testing.assert_close(result, x.float() @ x.float().T)
    z = torch.randn(4, 4, dtype=torch.complex64, device=place)
    torch.testing.assert_close(wt.matmul(z.mH, z, device=device), z.mH @ z)
    torch.testing.assert_close(wt.copy(z.conj().imag, device=device), -z.imag)
    torch.testing.assert_close(wt.gather(z, x[0].abs(), device=device), z[x[0].abs()])
    torch.testing.assert_close(torch.from_dlpack(wt.Tensor(z, device=device).T).cpu(), z.T.cpu())


def test_a_gradient_is_never_lost_in_silence(torch):
    x, y = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    with pytest.raises(ValueError, match="requires a gradient"):
        wt.matmul(x, x)
    loss = (x * y).sum()
    with torch.no_grad():
        wt.matmul(x, x, out=y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 4), (0, 4)])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_linear_has_two_derivatives(torch, place, shape, dtype):
    options = {"dtype": getattr(torch, dtype), "device": place, "requires_grad": True}
    x, w, b = (torch.randn(size, **options) for size in (shape, (2, 4), (2,)))
    torch.testing.assert_close(wt.torch.linear(x, w, b), torch.nn.functional.linear(x, w, b))
    for operands in (x, w, b), (x, w):
        assert torch.autograd.gradcheck(wt.torch.linear, operands, fast_mode=True)
        assert torch.autograd.gradgradcheck(wt.torch.linear, operands, fast_mode=True)


def test_a_swapped_model_compiles_and_trains_alike(torch, place):
    nn = torch.nn
    theirs = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4, bias=False)).to(place)
    ours = wt.torch.swap(copy.deepcopy(theirs))
    assert type(ours[0]) is wt.torch.Linear
    compiled = torch.compile(
        ours, fullgraph=True, backend="inductor" if place == "cuda" else "aot_eager"
    )
    for rows in 3, 5:
        x = torch.randn(2, rows, 8, device=place)
        for model in theirs, compiled:
            model(x).square().sum().backward()
        with torch.no_grad():
            torch.testing.assert_close([ours(x), compiled(x)], [theirs(x)] * 2)
    torch.testing.assert_close(*([p.grad for p in model.parameters()] for model in (ours, theirs)))
    with torch.autocast(place, torch.bfloat16):
        torch.testing.assert_close(ours(x), theirs(x), rtol=0.02, atol=0.02)


def test_a_swapped_model_can_be_traced_and_transformed(torch):
    theirs = torch.nn.Sequential(
        torch.nn.Linear(4, 3), torch.nn.Tanh(), torch.nn.Linear(3, 2, False)
    )
    ours, x, func = wt.torch.swap(copy.deepcopy(theirs)), torch.randn(5, 4), torch.func
    make_fx = imported("torch.fx.experimental.proxy_tensor").make_fx

    def for_each_sample(model):
        def loss(weights, sample):
            return func.functional_call(model, weights, sample).square().sum()

        return func.vmap(func.grad(loss), (None, 0))(dict(model.named_parameters()), x)

    for use in (
        lambda model: torch.jit.trace(model, x * 0)(x),
        lambda model: make_fx(model)(x * 0)(x),
        lambda model: func.vmap(model)(x),
        lambda model: func.jvp(model, (x,), (x,)),
        lambda model: func.hessian(model)(x[0]),
        lambda model: model(x.reshape(1, 1, 5, 1, 1, 4)),
        for_each_sample,
    ):
        with torch.no_grad():
            torch.testing.assert_close(use(ours), use(theirs))
    with pytest.raises(ValueError, match="must be there too"):
        ours.to("meta")(x)


def test_gpt2_gives_the_same_logits(torch, place):
    transformers = imported("transformers")
    config = transformers.GPT2Config(n_layer=2, n_embd=48, n_head=4, vocab_size=101)
    model, tokens = (
        transformers.GPT2LMHeadModel(config).to(place).eval(),
        torch.arange(9, device=place),
    )
    with torch.no_grad():
        expected = model(tokens[None]).logits
        kinds = [type(module).__module__ for module in wt.torch.swap(model).modules()]
        assert kinds.count("warptile.torch") == 9
        torch.testing.assert_close(model(tokens[None]).logits, expected)


def test_a_layer_is_sharded_over_two_processes(torch):
    example = Path(__file__).parents[1] / "examples/sharded_layer.py"
    printed = subprocess.run(
        [sys.executable, example, "2"], check=True, stdout=subprocess.PIPE, text=True
    )
    assert "2 processes agree" in printed.stdout


def test_pytorch_s_side_streams_and_graphs(torch):
    opened("cuda")
    x, weight = torch.zeros(64, 8192, device="cuda"), torch.randn(8192, 64, device="cuda")
    own, graph = wt.Tensor(weight), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [wt.matmul(x, weight, split_k=8), wt.matmul(x, own)]
    with torch.cuda.stream(torch.cuda.Stream()):
        # Anything that overtook this stream would find zeros.
        torch.cuda._sleep(100_000_000)
        x.normal_()
        results += [wt.matmul(x, weight), wt.matmul(x, own)]
        graph.replay()
        torch.testing.assert_close(results, [x @ weight] * 4, rtol=1e-4, atol=1e-2)


def test_a_repeated_call_sees_new_values_flags_and_gradients(torch, place):
    x, out = torch.ones(4, 4, dtype=torch.complex64, device=place), torch.zeros(4, 4, device=place)
    for y in x.mul_(1j), x.conj(), x, x.imag, x.conj().imag:
        plain = x if y.is_complex() else x.imag
        for _ in range(3):
            torch.testing.assert_close(wt.matmul(y, plain), y @ plain)
            x *= 2
    y = torch.ones(4, 4, device=place)
    versions = [wt.matmul(y, y, out=out)._version for _ in range(3)]
    assert len(set(versions)) == 3
    with pytest.raises(ValueError, match="requires a gradient"):
        wt.matmul(y.requires_grad_(), y, out=out)


def test_jax_goes_in_and_out(place, device, noise):
    jax = imported("jax")
    a, where = noise(8, 16).round(), jax.devices(place)[0]
    for dtype in "float32", "bfloat16", "float8_e4m3fn":
        x = jax.device_put(a, where).astype(dtype)
        result = wt.matmul(x, x.T, dtype=jax.numpy.float32, device=device)
        assert (isinstance(result, jax.Array), result.devices()) == (True, {where})
        assert_close(result, a @ a.T, 0)
    with pytest.raises(TypeError, match="never changes"):
        wt.softmax(a, out=x, device=device)
    with pytest.raises(TypeError, match="traced"):
        jax.jit(wt.softmax)(x)


def test_cupy_goes_in_and_out(noise):
    opened("cuda")
    cupy, a = imported("cupy", "cuda"), noise(8, 16)
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(a)
        values, indices = wt.topk(wt.matmul(x, x.T), 1)
        assert_close(values.get()[:, 0], (a @ a.T).max(1), 1e-4)
        assert np.array_equal(indices.get()[:, 0], (a @ a.T).argmax(1))
        assert_close(cupy.from_dlpack(wt.Tensor(x)).get(), a, 0)
