"""Translate torch's operators to ONNX.

`OPERATORS` covers the algorithms, their gradients and most tasks. Each entry takes the graph, the
result that torch computed, and then the operator's own arguments. It returns the name of its result
in the graph.
"""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from onnx import TensorProto
from torch import Tensor

_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float64: TensorProto.DOUBLE,
    torch.int64: TensorProto.INT64,
    torch.bool: TensorProto.BOOL,
}


class Unsupported(Exception):
    """The function can't be captured. The message says why."""

    pass


class Graph(Protocol):
    """What a translation needs from the `Recorder`."""

    def name(self, value: Any, dtype: torch.dtype | None = None) -> str:
        """Return the name of a tensor or a constant in the graph, cast to `dtype` if given."""

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one output, and return the output's name."""

    def ops(self, kind: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs, and return their names."""


Operator = Callable[..., Any]


def onnx_type(dtype: torch.dtype | None) -> int:
    if dtype not in _TYPES:
        raise Unsupported(f"sim2wire doesn't support {dtype}")
    return _TYPES[dtype]


def _ints(g: Graph, *values: int) -> str:
    return g.name(list(values), torch.int64)


def _elementwise(kind: str) -> Operator:
    def translate(g: Graph, out: Tensor, *operands: Any, **options: Any) -> str:
        if options:
            raise Unsupported(f"sim2wire doesn't support {kind} with options")
        return g.op(kind, *(g.name(each, out.dtype) for each in operands))

    return translate


def _comparison(kind: str) -> Operator:
    return lambda g, out, a, b: g.op(kind, *(g.name(x, torch.result_type(a, b)) for x in (a, b)))


def _reduction(kind: str) -> Operator:
    def translate(
        g: Graph, out: Tensor, x: Tensor, dim: Any = None, keepdim: bool = False, **_: Any
    ) -> str:
        if kind == "ReduceSum" and x.ndim == 2 and dim == [0] and keepdim:
            # This is a bias's gradient. It is several times faster as a matrix product.
            return g.op("Gemm", g.name(out.new_ones(1, len(x))), g.name(x, out.dtype))
        axes = [_ints(g, *dim)] if dim else []
        return g.op(kind, g.name(x, out.dtype), *axes, keepdims=int(keepdim))

    return translate


def _reshape(g: Graph, out: Tensor, x: Tensor, *_: Any) -> str:
    return g.name(x) if x.shape == out.shape else g.op("Reshape", g.name(x), _ints(g, *out.shape))


def _clamp(g: Graph, out: Tensor, x: Tensor, low: Any = None, high: Any = None) -> str:
    bounds = ["" if each is None else g.name(each, out.dtype) for each in (low, high)]
    name = g.name(x, out.dtype)
    if not (isinstance(low, Tensor) or isinstance(high, Tensor)):
        return g.op("Clip", name, *bounds)
    for kind, bound in zip(("Max", "Min"), bounds, strict=True):
        name = g.op(kind, name, bound) if bound else name
    return name


def _lerp(g: Graph, out: Tensor, start: Tensor, end: Tensor, weight: Any) -> str:
    gap = g.op("Sub", g.name(end), g.name(start))
    return g.op("Add", g.name(start), g.op("Mul", gap, g.name(weight, out.dtype)))


def _relu_backward(g: Graph, out: Tensor, gradient: Tensor, y: Tensor, _: float) -> str:
    """Use a very steep HardSigmoid as a step function. It is faster than a compare and a cast."""
    return g.op("Mul", g.name(gradient), g.op("HardSigmoid", g.name(y), alpha=1e38, beta=0.0))


def _power(g: Graph, out: Tensor, x: Any, exponent: Any) -> str:
    base = g.name(x, out.dtype)
    if not isinstance(exponent, Tensor) and exponent == 2:
        return g.op("Mul", base, base)
    return g.op("Pow", base, g.name(exponent, out.dtype))


def _transpose(g: Graph, out: Tensor, x: Tensor, first: int, second: int) -> str:
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return g.op("Transpose", g.name(x), perm=order)


def _cat(g: Graph, out: Tensor, parts: list[Tensor], dim: int = 0) -> str:
    names = [g.name(each, out.dtype) for each in parts if each.numel()]
    return names[0] if len(names) == 1 else g.op("Concat", *names, axis=dim)


def _stack(g: Graph, out: Tensor, parts: list[Tensor], dim: int = 0) -> str:
    raised = (g.op("Unsqueeze", g.name(each, out.dtype), _ints(g, dim)) for each in parts)
    return g.op("Concat", *raised, axis=dim)


def _tanh_backward(g: Graph, out: Tensor, gradient: Tensor, y: Tensor) -> str:
    slope = g.op("Sub", g.name(1, out.dtype), g.op("Mul", g.name(y), g.name(y)))
    return g.op("Mul", g.name(gradient), slope)


def _log_softmax_backward(
    g: Graph, out: Tensor, gradient: Tensor, y: Tensor, dim: int, _: Any
) -> str:
    total = g.op("ReduceSum", g.name(gradient), _ints(g, dim))
    return g.op("Sub", g.name(gradient), g.op("Mul", g.op("Exp", g.name(y)), total))


def _slice(
    g: Graph, out: Tensor, x: Tensor, dim: int = 0, start: Any = 0, end: Any = None, step: int = 1
) -> str:
    if x.shape == out.shape:
        return g.name(x)
    limits = start or 0, x.shape[dim] if end is None else end, dim, step
    return g.op("Slice", g.name(x), *(_ints(g, each) for each in limits))


def _norm(g: Graph, out: Tensor, x: Tensor, order: float = 2, *axes: Any, **options: Any) -> str:
    if order not in (1, 2):
        raise Unsupported(f"sim2wire doesn't support the norm of order {order}")
    name: str = _reduction(f"ReduceL{order:g}")(g, out, x, *axes, **options)
    return name


def _unbind(g: Graph, out: list[Tensor], x: Tensor, dim: int = 0) -> list[str]:
    return [g.op("Gather", g.name(x), g.name(index), axis=dim) for index in range(len(out))]


_SAME_NAME_IN_ONNX = (
    "add sub mul div neg abs sign exp log sqrt reciprocal sin cos tanh erf relu sigmoid"
)

OPERATORS: dict[str, Operator] = {
    **{name: _elementwise(name.capitalize()) for name in _SAME_NAME_IN_ONNX.split()},
    "pow": _power,
    "minimum": _elementwise("Min"),
    "maximum": _elementwise("Max"),
    **{
        f"{family}_{name}": _elementwise(name.capitalize())
        for family in ("logical", "bitwise")
        for name in ("and", "or", "not")
    },
    "rsub": lambda g, out, a, b: g.op("Sub", g.name(b, out.dtype), g.name(a, out.dtype)),
    "lerp": _lerp,
    "clamp": _clamp,
    "eq": _comparison("Equal"),
    "ne": lambda g, out, a, b: g.op("Not", _comparison("Equal")(g, out, a, b)),
    "lt": _comparison("Less"),
    "le": _comparison("LessOrEqual"),
    "gt": _comparison("Greater"),
    "ge": _comparison("GreaterOrEqual"),
    "isnan": lambda g, out, x: g.op("IsNaN", g.name(x)),
    "where": lambda g, out, c, a, b: g.op(
        "Where", g.name(c), g.name(a, out.dtype), g.name(b, out.dtype)
    ),
    "masked_fill": lambda g, out, x, c, v: g.op(
        "Where", g.name(c), g.name(v, out.dtype), g.name(x)
    ),
    "sum": _reduction("ReduceSum"),
    "mean": _reduction("ReduceMean"),
    "linalg_vector_norm": _norm,
    "amax": _reduction("ReduceMax"),
    "amin": _reduction("ReduceMin"),
    "argmax": lambda g, out, x, dim: g.op("ArgMax", g.name(x), axis=dim, keepdims=0),
    "_log_softmax": lambda g, out, x, dim, _: g.op("LogSoftmax", g.name(x), axis=dim),
    "mm": lambda g, out, a, b: g.op("Gemm", g.name(a), g.name(b)),
    "addmm": lambda g, out, c, a, b: g.op("Gemm", g.name(a), g.name(b), g.name(c)),
    "t": lambda g, out, x: g.op("Transpose", g.name(x), perm=list(reversed(range(x.ndim)))),
    "transpose": _transpose,
    **dict.fromkeys(["view", "_unsafe_view", "squeeze", "unsqueeze"], _reshape),
    **dict.fromkeys(
        ["alias", "detach", "clone", "_to_copy"], lambda g, out, x, **_: g.name(x, out.dtype)
    ),
    "expand": lambda g, out, x, *_: g.op("Expand", g.name(x), _ints(g, *out.shape)),
    "cat": _cat,
    "stack": _stack,
    "split_with_sizes": lambda g, out, x, sizes, dim=0: g.ops(
        "Split", len(sizes), g.name(x), _ints(g, *sizes), axis=dim
    ),
    "slice": _slice,
    "unbind": _unbind,
    "select": lambda g, out, x, dim, index: g.op("Gather", g.name(x), g.name(index), axis=dim),
    "index_select": lambda g, out, x, dim, index: g.op(
        "Gather", g.name(x), g.name(index), axis=dim
    ),
    "gather": lambda g, out, x, dim, index: g.op(
        "GatherElements", g.name(x), g.name(index), axis=dim
    ),
    "scatter_add": lambda g, out, x, dim, index, source: g.op(
        "ScatterElements", g.name(x), g.name(index), g.name(source), axis=dim, reduction="add"
    ),
    "threshold_backward": _relu_backward,
    "tanh_backward": _tanh_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
}
