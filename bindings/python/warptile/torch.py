"""A linear layer for PyTorch, with gradients, that `torch.compile` and autocast accept."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ._products import matmul

__all__ = ["Linear", "TransposedLinear", "linear", "swap"]

Model = TypeVar("Model", bound=nn.Module)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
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
        _operator(gradient, weight.mH, None) if for_x else None,
        _operator(rows.T, _rows(x).mH, None) if for_weight else None,
        rows.sum(0) if any(for_bias) else None,
    )


def _rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2) if x.dim() > 1 else x[None]


_operator.register_autograd(_backward, setup_context=_save)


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
    kind = "cuda" if x.is_cuda else "cpu"
    if torch.is_autocast_enabled(kind) and x.is_floating_point() and x.dtype != torch.float64:
        dtype = torch.get_autocast_dtype(kind)
        x, weight, bias = x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
    # Going through PyTorch's dispatcher takes longer than a small product.
    is_plain = (
        type(x) is Tensor and type(weight) in (Tensor, nn.Parameter) and (x.is_cuda or x.is_cpu)
    )
    if torch.compiler.is_compiling() or torch.is_grad_enabled() or not is_plain:
        result: Tensor = _operator(x, weight, bias)
        return result
    return _product(x, weight, bias)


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
    they are. Subclasses are left alone, as they may compute something else. It gives `model`.
    """
    for module in model.modules():
        kind = type(module)
        if kind is nn.Linear:
            module.__class__ = Linear
        elif (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D"):
            module.__class__ = TransposedLinear
    return model
