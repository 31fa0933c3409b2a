"""ONNX for each JAX primitive that the exported program uses, in the forms that it uses them."""

from collections.abc import Callable

import numpy as np
from jax.extend.core import JaxprEqn

from lscnet_jax.exporting.onnx_fourier import rfft
from lscnet_jax.exporting.onnx_graph import Graph, Size, dtype_of, shape_of

Rule = Callable[..., str]
"""(graph, equation, *inputs) -> output"""
_LIKE_NAMED = "abs add and cos div erf exp log max min mul neg not or pow sign sin sqrt sub tanh"
_RENAMED = {
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "gt": "Greater",
    "le": "LessOrEqual",
    "ge": "GreaterOrEqual",
    "stop_gradient": "Identity",
    # The medians compare floats by their bits, which gives what comparing the floats does.
    "bitcast_convert_type": "Identity",
} | {name: name.capitalize() for name in _LIKE_NAMED.split()}


def _shape(equation: JaxprEqn) -> tuple[Size, ...]:
    return shape_of(equation.outvars[0])


def _dtype(equation: JaxprEqn) -> np.dtype:
    return dtype_of(equation.outvars[0])


def _reshape(graph: Graph, equation: JaxprEqn, x: str) -> str:
    if order := equation.params.get("dimensions") if equation.primitive.name == "reshape" else None:
        x = graph.node("Transpose", x, perm=order)
    return graph.node("Reshape", x, graph.sizes(_shape(equation)))


def _expand(graph: Graph, x: str, own_sizes: dict[int, Size], shape: tuple[Size, ...]) -> str:
    raised = graph.sizes(own_sizes.get(axis, 1) for axis in range(len(shape)))
    return graph.node("Expand", graph.node("Reshape", x, raised), graph.sizes(shape))


def _broadcast_in_dim(graph: Graph, equation: JaxprEqn, x: str) -> str:
    sizes = zip(equation.params["broadcast_dimensions"], shape_of(equation.invars[0]), strict=True)
    return _expand(graph, x, dict(sizes), _shape(equation))


def _dimension(graph: Graph, size: Size) -> str:
    return graph.node("Squeeze", graph.sizes([size]))


def _iota(graph: Graph, equation: JaxprEqn) -> str:
    axis, shape = equation.params["dimension"], _shape(equation)
    count = graph.node("Range", *(_dimension(graph, size) for size in (0, shape[axis], 1)))
    return _expand(graph, graph.cast(count, _dtype(equation)), {axis: shape[axis]}, shape)


def _slice(graph: Graph, equation: JaxprEqn, x: str) -> str:
    starts, stops = equation.params["start_indices"], equation.params["limit_indices"]
    steps = equation.params["strides"] or [1] * len(starts)
    return graph.node("Slice", x, *map(graph.sizes, (starts, stops, range(len(starts)), steps)))


def _rev(graph: Graph, equation: JaxprEqn, x: str) -> str:
    axes = equation.params["dimensions"]
    bounds = ([-1] * len(axes), [-(2**62)] * len(axes), axes, [-1] * len(axes))
    return graph.node("Slice", x, *map(graph.sizes, bounds))


def _pad(graph: Graph, equation: JaxprEqn, x: str, value: str) -> str:
    low, high, interior = zip(*equation.params["padding_config"], strict=True)
    if any(interior):
        raise NotImplementedError("interior padding")
    return graph.node("Pad", x, graph.sizes(low + high), value)


def _concatenate(graph: Graph, equation: JaxprEqn, *inputs: str) -> str:
    """Without the empty arrays that padding by nothing makes, which ONNX Runtime mishandles."""
    axis, pairs = equation.params["dimension"], zip(inputs, equation.invars, strict=True)
    return graph.node("Concat", *(x for x, own in pairs if shape_of(own)[axis] != 0), axis=axis)


def _stack(graph: Graph, equation: JaxprEqn, *inputs: str) -> str:
    axis = equation.params["axis"]
    raised = (graph.node("Unsqueeze", x, graph.sizes([axis])) for x in inputs)
    return graph.node("Concat", *raised, axis=axis)


def _gather(graph: Graph, equation: JaxprEqn, x: str, index: str) -> str:
    numbers = equation.params["dimension_numbers"]
    if len(shape_of(equation.invars[1])) == 1:  # A slice of an array with a symbolic size.
        axes, starts = numbers.start_index_map, graph.cast(index, np.int64)
        sizes = graph.sizes(equation.params["slice_sizes"][axis] for axis in axes)
        x = graph.node("Slice", x, starts, graph.node("Add", starts, sizes), graph.sizes(axes))
        return _reshape(graph, equation, x)
    is_whole = tuple(equation.params["slice_sizes"][1:]) == shape_of(equation.invars[0])[1:]
    is_last = numbers.offset_dims == tuple(
        range(len(shape_of(equation.invars[1])) - 1, len(_shape(equation)))
    )
    if (numbers.start_index_map, numbers.collapsed_slice_dims) != ((0,), (0,)) or not (
        is_whole and is_last
    ):
        raise NotImplementedError("a gather of anything but rows")
    return graph.node("Gather", x, graph.node("Squeeze", index, graph.sizes([-1])))


def _dot_general(graph: Graph, equation: JaxprEqn, a: str, b: str) -> str:
    (own, other), (batch, _) = equation.params["dimension_numbers"]
    left, right = (len(shape_of(variable)) for variable in equation.invars)
    if batch or (tuple(own), tuple(other), right) != ((left - 1,), (0,), 2):
        raise NotImplementedError("a product with anything but a matrix")
    return graph.node("MatMul", a, b)


def _convolve(graph: Graph, equation: JaxprEqn, x: str, kernel: str) -> str:
    params = equation.params
    if max(params["lhs_dilation"]) > 1 or params["batch_group_count"] > 1:
        raise NotImplementedError("a transposed convolution, or one with groups of the batch")
    x_axes, kernel_axes, result_axes = params["dimension_numbers"]
    low, high = zip(*params["padding"], strict=True)
    if min(low + high) < 0:
        raise NotImplementedError("a convolution with negative padding")
    result = graph.node(
        "Conv",
        graph.node("Transpose", x, perm=x_axes),
        graph.node("Transpose", kernel, perm=kernel_axes),
        pads=low + high,
        strides=params["window_strides"],
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return graph.node("Transpose", result, perm=np.argsort(result_axes).tolist())


def _pool(graph: Graph, operator: str, equation: JaxprEqn, x: str, **attributes: int) -> str:
    """Over the axes between the first and the last."""
    params = equation.params
    size, strides, padding = (params[k] for k in ("window_dimensions", "window_strides", "padding"))
    ends = {(size[axis], strides[axis], *padding[axis]) for axis in (0, -1)}
    if (
        len(size) < 3
        or ends != {(1, 1, 0, 0)}
        or max(*params["base_dilation"], *params["window_dilation"]) > 1
    ):
        raise NotImplementedError("pooling that is dilated, or runs over the batch or the channels")
    low, high = zip(*padding[1:-1], strict=True)
    order = [0, len(size) - 1, *range(1, len(size) - 1)]
    x = graph.node("Transpose", x, perm=order)
    x = graph.node(
        operator, x, kernel_shape=size[1:-1], strides=strides[1:-1], pads=low + high, **attributes
    )
    return graph.node("Transpose", x, perm=np.argsort(order).tolist())


def _sum_pool(graph: Graph, equation: JaxprEqn, x: str) -> str:
    mean = _pool(graph, "AveragePool", equation, x, count_include_pad=1)
    return graph.node(
        "Mul", mean, graph.constant(np.prod(equation.params["window_dimensions"]), _dtype(equation))
    )


def _select(graph: Graph, equation: JaxprEqn, which: str, *cases: str) -> str:
    if dtype_of(equation.invars[0]) != np.bool_:
        raise NotImplementedError("a choice among more than two arrays")
    return graph.node("Where", which, *reversed(cases))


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
    "reduce_window_max": lambda g, e, x: _pool(g, "MaxPool", e, x),
    "reduce_window_sum": _sum_pool,
    "reduce_min": _reduce("ReduceMin"),
    "squeeze": _reshape,
    "transpose": lambda g, e, x: g.node("Transpose", x, perm=e.params["permutation"]),
    "log1p": lambda g, e, x: g.node("Log", g.node("Add", x, g.constant(1, _dtype(e)))),
    "expm1": lambda g, e, x: g.node("Sub", g.node("Exp", x), g.constant(1, _dtype(e))),
    "rem": lambda g, _, a, b: g.node("Mod", a, b, fmod=1),
    "reshape": _reshape,
    "rev": _rev,
    "rsqrt": lambda g, _, x: g.node("Reciprocal", g.node("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "square": lambda g, _, x: g.node("Mul", x, x),
    "stack": _stack,
}
