"""The Fourier transform as float32 matrix products, which every ONNX runtime has.

ONNX Runtime's own DFT is too inexact in float32, and GPUs in browsers have no float64. One step
of Cooley and Tukey's factoring keeps the matrices small: 32 by 32 for 1,024 samples.
"""

import math

import numpy as np
from jax.extend.core import JaxprEqn
from jax.lax import FftType

from lscnet_jax.exporting.onnx_graph import Graph, shape_of

Complex = tuple[str, str]
"""The names of a real and an imaginary part."""


def _roots(graph: Graph, rows: int, columns: int, order: int) -> Complex:
    """The matrix of exp(-2 pi i row column / order)."""
    angles = -2 * np.pi * np.outer(np.arange(rows), np.arange(columns)) / order
    return graph.constant(np.cos(angles), np.float32), graph.constant(np.sin(angles), np.float32)


def _product(graph: Graph, operator: str, left: Complex, right: Complex) -> Complex:
    (a, b), (c, d) = left, right
    ac, bd, ad, bc = (graph.node(operator, *pair) for pair in ((a, c), (b, d), (a, d), (b, c)))
    return graph.node("Sub", ac, bd), graph.node("Add", ad, bc)


def rfft(graph: Graph, equation: JaxprEqn, frames: str) -> str:
    """From (frames, samples) to (frames, bins, 2): a complex number is a last axis of two."""
    if equation.params["fft_type"] != FftType.RFFT or len(shape_of(equation.invars[0])) != 2:
        raise NotImplementedError("a Fourier transform of anything but real frames")
    [size] = equation.params["fft_lengths"]
    rows = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
    columns = size // rows
    grid = graph.node("Reshape", frames, graph.sizes([-1, rows, columns]))

    real, imaginary = (graph.node("MatMul", each, grid) for each in _roots(graph, rows, rows, rows))
    twiddled = _product(graph, "Mul", (real, imaginary), _roots(graph, rows, columns, size))
    kept = columns // 2 + 1  # The upper half of a real signal's spectrum mirrors the lower.
    spectrum = _product(graph, "MatMul", twiddled, _roots(graph, columns, kept, columns))

    # Bin k is at row k % rows and column k // rows.
    by_column = (graph.node("Transpose", part, perm=(0, 2, 1)) for part in spectrum)
    parts = [graph.node("Reshape", part, graph.sizes([-1, kept * rows, 1])) for part in by_column]
    bounds = ([0], [size // 2 + 1], [1])
    return graph.node("Slice", graph.node("Concat", *parts, axis=2), *map(graph.sizes, bounds))
