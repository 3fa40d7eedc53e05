"""Fast matrix multiplication on any GPU, and the operators between a model's products.

Operands are arrays of NumPy, PyTorch, JAX or CuPy, anything else with DLPack or the buffer
protocol, or `Tensor`s. A result is of the first operand's kind. Every operator takes:

- `device`: `"cuda"`, `"cuda:1"`, `"wgpu"`, `"cpu"` or a `Device`. The default is where the operands
  are, and for arrays on the host the best device.
- `out`: an array of the result's shape, to store it in.
- `dtype`, unless that is fixed: the result's type, by name or as a framework has it.
"""

from ._attention import attention
from ._conv import avg_pool, conv, max_pool
from ._device import Device
from ._expr import Expr, acc, column, load, previous, row, where
from ._native import VERSION as _VERSION
from ._native import Plan
from ._products import grouped_matmul, matmul, matmul_list, matmul_reduce
from ._quantized import Quantized, quantize
from ._recording import Graph, plan, tune
from ._routing import combine, route
from ._rows import copy, evaluate, gather, layer_norm, reduce, rms_norm, scatter, softmax, topk
from ._tensor import Tensor

__version__ = _VERSION
__all__ = [
    "Device",
    "Expr",
    "Graph",
    "Plan",
    "Quantized",
    "Tensor",
    "acc",
    "attention",
    "avg_pool",
    "column",
    "combine",
    "conv",
    "copy",
    "evaluate",
    "gather",
    "grouped_matmul",
    "layer_norm",
    "load",
    "matmul",
    "matmul_list",
    "matmul_reduce",
    "max_pool",
    "plan",
    "previous",
    "quantize",
    "reduce",
    "rms_norm",
    "route",
    "row",
    "scatter",
    "softmax",
    "topk",
    "tune",
    "where",
]
