"""ONNX for each JAX primitive that the exported program uses, in the forms that it uses them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lscnet_jax.exporting.onnx_fourier import rfft
from lscnet_jax.exporting.onnx_graph import Graph

Rule = Callable[..., str]
"""(graph, equation, *inputs) -> output"""
_LIKE_NAMED = "abs add and div exp log max min mul pow sqrt sub tanh"
_RENAMED = {
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "gt": "Greater",
    "stop_gradient": "Identity",
    # The medians compare floats by their bits, which gives what comparing the floats does.
    "bitcast_convert_type": "Identity",
} | {name: name.capitalize() for name in _LIKE_NAMED.split()}


def _shape(equation: Any) -> tuple[Any, ...]:
    return equation.outvars[0].aval.shape


def _dtype(equation: Any) -> np.dtype:
    return equation.outvars[0].aval.dtype


def _reshape(graph: Graph, equation: Any, x: str) -> str:
    return graph.node("Reshape", x, graph.sizes(_shape(equation)))


def _expand(graph: Graph, x: str, own_sizes: dict[int, Any], shape: tuple[Any, ...]) -> str:
    raised = graph.sizes(own_sizes.get(axis, 1) for axis in range(len(shape)))
    return graph.node("Expand", graph.node("Reshape", x, raised), graph.sizes(shape))


def _broadcast_in_dim(graph: Graph, equation: Any, x: str) -> str:
    sizes = zip(equation.params["broadcast_dimensions"], equation.invars[0].aval.shape, strict=True)
    return _expand(graph, x, dict(sizes), _shape(equation))


def _dimension(graph: Graph, size: Any) -> str:
    return graph.node("Squeeze", graph.sizes([size]))


def _iota(graph: Graph, equation: Any) -> str:
    axis, shape = equation.params["dimension"], _shape(equation)
    count = graph.node("Range", *(_dimension(graph, size) for size in (0, shape[axis], 1)))
    return _expand(graph, graph.cast(count, _dtype(equation)), {axis: shape[axis]}, shape)


def _slice(graph: Graph, equation: Any, x: str) -> str:
    starts, stops = equation.params["start_indices"], equation.params["limit_indices"]
    steps = equation.params["strides"] or [1] * len(starts)
    return graph.node("Slice", x, *map(graph.sizes, (starts, stops, range(len(starts)), steps)))


def _rev(graph: Graph, equation: Any, x: str) -> str:
    axes = equation.params["dimensions"]
    bounds = ([-1] * len(axes), [-(2**62)] * len(axes), axes, [-1] * len(axes))
    return graph.node("Slice", x, *map(graph.sizes, bounds))


def _pad(graph: Graph, equation: Any, x: str, value: str) -> str:
    low, high, interior = zip(*equation.params["padding_config"], strict=True)
    if any(interior):
        raise NotImplementedError("interior padding")
    return graph.node("Pad", x, graph.sizes(low + high), value)


def _concatenate(graph: Graph, equation: Any, *inputs: str) -> str:
    """Without the empty arrays that padding by nothing makes, which ONNX Runtime mishandles."""
    axis, pairs = equation.params["dimension"], zip(inputs, equation.invars, strict=True)
    return graph.node("Concat", *(x for x, own in pairs if own.aval.shape[axis] != 0), axis=axis)


def _stack(graph: Graph, equation: Any, *inputs: str) -> str:
    axis = equation.params["axis"]
    raised = (graph.node("Unsqueeze", x, graph.sizes([axis])) for x in inputs)
    return graph.node("Concat", *raised, axis=axis)


def _gather(graph: Graph, equation: Any, x: str, index: str) -> str:
    numbers = equation.params["dimension_numbers"]
    if equation.invars[1].aval.ndim == 1:  # A slice of an array with a symbolic size.
        axes, starts = numbers.start_index_map, graph.cast(index, np.int64)
        sizes = graph.sizes(equation.params["slice_sizes"][axis] for axis in axes)
        x = graph.node("Slice", x, starts, graph.node("Add", starts, sizes), graph.sizes(axes))
        return _reshape(graph, equation, x)
    if (numbers.start_index_map, numbers.collapsed_slice_dims) != ((0,), (0,)):
        raise NotImplementedError("a gather of anything but rows")
    return graph.node("Gather", x, graph.node("Squeeze", index, graph.sizes([-1])))


def _dot_general(graph: Graph, equation: Any, a: str, b: str) -> str:
    (own, other), (batch, _) = equation.params["dimension_numbers"]
    left, right = (variable.aval.ndim for variable in equation.invars)
    if batch or (tuple(own), tuple(other), right) != ((left - 1,), (0,), 2):
        raise NotImplementedError("a product with anything but a matrix")
    return graph.node("MatMul", a, b)


def _channels_first(graph: Graph, operator: str, x: str, *rest: str, **attributes: Any) -> str:
    x = graph.node(operator, graph.node("Transpose", x, perm=(0, 3, 1, 2)), *rest, **attributes)
    return graph.node("Transpose", x, perm=(0, 2, 3, 1))


def _convolve(graph: Graph, equation: Any, x: str, kernel: str) -> str:
    low, high = zip(*equation.params["padding"], strict=True)
    kernel = graph.node("Transpose", kernel, perm=(3, 2, 0, 1))
    return _channels_first(graph, "Conv", x, kernel, pads=low + high)


def _max_pool(graph: Graph, equation: Any, x: str) -> str:
    low, high = zip(*equation.params["padding"][1:3], strict=True)
    size, strides = (equation.params[k][1:3] for k in ("window_dimensions", "window_strides"))
    return _channels_first(graph, "MaxPool", x, kernel_shape=size, strides=strides, pads=low + high)


def _simple(operator: str) -> Rule:
    return lambda graph, _, *inputs: graph.node(operator, *inputs)


def _reduce(operator: str) -> Rule:
    return lambda g, e, x: g.node(
        operator, x, g.sizes(e.params["axes"]), keepdims=0, noop_with_empty_axes=1
    )


RULES: dict[str, Rule] = {name: _simple(operator) for name, operator in _RENAMED.items()} | {
    "broadcast_in_dim": _broadcast_in_dim,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolve,
    "convert_element_type": lambda g, e, x: g.cast(x, _dtype(e)),
    "dim_as_value": lambda g, e: g.cast(_dimension(g, e.params["dim"]), _dtype(e)),
    "dot_general": _dot_general,
    "fft": rfft,
    "gather": _gather,
    "imag": lambda g, _, x: g.node("Gather", x, g.constant(1), axis=-1),
    "integer_pow": lambda g, e, x: g.node("Pow", x, g.constant(e.params["y"], _dtype(e))),
    "iota": _iota,
    "ne": lambda g, _, a, b: g.node("Not", g.node("Equal", a, b)),
    "pad": _pad,
    "real": lambda g, _, x: g.node("Gather", x, g.constant(0), axis=-1),
    "reduce_max": _reduce("ReduceMax"),
    "reduce_sum": _reduce("ReduceSum"),
    "reduce_window_max": _max_pool,
    "rem": lambda g, _, a, b: g.node("Mod", a, b, fmod=1),
    "reshape": _reshape,
    "rev": _rev,
    "rsqrt": lambda g, _, x: g.node("Reciprocal", g.node("Sqrt", x)),
    "select_n": lambda g, _, which, no, yes: g.node("Where", which, yes, no),
    "slice": _slice,
    "square": lambda g, _, x: g.node("Mul", x, x),
    "stack": _stack,
}
