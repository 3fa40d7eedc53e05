"""A linear layer for PyTorch, with gradients, that `torch.compile` and autocast accept."""

import math
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from ._products import matmul

__all__ = ["Linear", "TransposedLinear", "linear", "swap"]

Model = TypeVar("Model", bound=nn.Module)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.dim() > 5:
        return _product(_rows(x), weight, bias).reshape(*x.shape[:-1], len(weight))
    is_tf32 = (
        x.dtype == torch.float32
        and x.is_cuda
        and torch.backends.cuda.matmul.fp32_precision == "tf32"
    )
    # Uploading a layer's weights for each call would cost more than any GPU gains.
    device = None if x.is_cuda else "cpu"
    result: Tensor = matmul(
        x, weight.T, bias=bias, precision="tf32" if is_tf32 else "full", device=device
    )
    return result


@torch.library.custom_op("warptile::linear", mutates_args=())
def _operator(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    with torch.no_grad():
        return _product(x, weight, bias)


@_operator.register_fake
def _result_like(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


def _save(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor | None], output: Tensor) -> None:
    x, weight, _ = inputs
    for_x, for_weight = ctx.needs_input_grad[:2]
    ctx.save_for_backward(x if for_weight else None, weight if for_x else None)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (x, weight), (for_x, for_weight, *for_bias) = ctx.saved_tensors, ctx.needs_input_grad
    rows = _rows(gradient)
    return (
        _differentiable(gradient, weight.mH, None) if for_x else None,
        _differentiable(rows.T, _rows(x).mH, None) if for_weight else None,
        rows.sum(0) if any(for_bias) else None,
    )


def _rows(x: Tensor) -> Tensor:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


_operator.register_autograd(_backward, setup_context=_save)


@_operator.register_vmap
def _over_a_batch(info: Any, axes: Any, *operands: Any) -> tuple[Tensor, int]:
    x, weight, bias = (
        x if axis is None else x.movedim(axis, 0) for x, axis in zip(operands, axes, strict=False)
    )
    if axes[1] is None and not any(axis is not None for axis in axes[2:]):
        return _operator(x, weight, bias), 0
    each = [
        x.unbind() if axis is not None else [x] * info.batch_size
        for x, axis in zip((x, weight, bias), axes, strict=True)
    ]
    return torch.stack(list(map(_operator, *each))), 0


class _Transformable(torch.autograd.Function):
    """The operator for `torch.func` and forward derivatives, which `torch.compile` would refuse."""

    generate_vmap_rule = True
    backward = staticmethod(_backward)

    @staticmethod
    def forward(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        return _operator(x, weight, bias)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.save_for_forward(*inputs[:2])

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        (x, weight), (dx, dweight, dbias) = ctx.saved_tensors, tangents
        return _differentiable(dx, weight, dbias) + _differentiable(x, dweight, None)


def _differentiable(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    is_plain = torch.compiler.is_compiling() or not _is_transformed()
    result: Tensor = (_operator if is_plain else _Transformable.apply)(x, weight, bias)
    return result


def _is_transformed() -> bool:
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _is_watched(*operands: Tensor | None) -> bool:
    """Whether anything must see the operator. The dispatcher is slower than a small product."""
    return (
        torch.compiler.is_compiling()
        or torch.is_grad_enabled()
        or torch._C._is_tracing()
        or any(x is not None and type(x) not in (Tensor, nn.Parameter) for x in operands)
        or torch.overrides.has_torch_function(operands)
        or torch._C._len_torch_dispatch_stack() > 0
        or _is_transformed()
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, for a `weight` with two axes and a `bias` with one.

    Tensors on the CPU stay there. It uses TF32 only where PyTorch's own products are allowed to.
    """
    if weight.dim() != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        raise ValueError(
            "the weight must be a matrix, and the bias have a value for each of its rows"
        )
    if not (x.is_floating_point() or x.is_complex()):
        raise TypeError(f"a linear layer takes floats, not {x.dtype}")
    if x.device != weight.device or (bias is not None and bias.device != x.device):
        raise ValueError(
            f"the input is on {x.device}, and the weight and the bias must be there too"
        )
    kind = "cuda" if x.is_cuda else "cpu"
    if torch.is_autocast_enabled(kind) and x.is_floating_point() and x.dtype != torch.float64:
        dtype = torch.get_autocast_dtype(kind)
        x, weight, bias = x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
    return (_differentiable if x.is_meta or _is_watched(x, weight, bias) else _product)(
        x, weight, bias
    )


class Linear(nn.Linear):
    """`torch.nn.Linear`, with the same arguments and parameters, on warptile's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        """`input @ weight.T + bias`."""
        return linear(input, self.weight, self.bias)


class TransposedLinear(nn.Module):
    """What `swap` makes of GPT-2's `Conv1D`, whose weight has a row for each input."""

    weight: Tensor
    bias: Tensor

    def forward(self, x: Tensor) -> Tensor:
        """`x @ weight + bias`."""
        return linear(x, self.weight.T, self.bias)


def swap(model: Model) -> Model:
    """Has each `torch.nn.Linear` of `model`, and each `Conv1D` of `transformers`, use warptile.

    It changes their classes in place, so parameters, tied weights, hooks and the state dict stay as
    they are. It leaves alone subclasses, and layers whose weight is no plain parameter, as a
    distributed or quantized one is not. It gives `model`.
    """
    for module in model.modules():
        kind = type(module)
        if type(getattr(module, "weight", None)) is not nn.Parameter:
            continue
        if kind is nn.Linear:
            module.__class__ = Linear
        elif (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D"):
            module.__class__ = TransposedLinear
    return model
