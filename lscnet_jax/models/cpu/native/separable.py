"""The two halves of a separable convolution, each with its bias and activation.

They take any number of channels from `LANES` up: the last vector overlaps the one before it.
"""

from collections.abc import Iterator

import jax.numpy as jnp
from jaxtyping import Array

from lscnet_jax.models.cpu.native.calls import call, sums_in_registers
from lscnet_jax.models.cpu.native.code import LANES, Buffer, Code, Integer, Sums, Vector

_COLUMNS_AT_ONCE = 4


def _activated(x: Vector, activation: str) -> Vector:
    if activation == "hard_swish":
        return x * x.filled(0).maximum(x * (1 / 6) + 0.5).minimum(x.filled(1))
    return x.filled(0).maximum(x) if activation == "relu" else x


def _groups(code: Code, channels: Integer) -> Iterator[Integer]:
    return (first.at_most(channels - LANES) for first in code.range(channels, LANES))


def _pointwise(
    code: Code, x: Buffer, kernel: Buffer, bias: Buffer, y: Buffer, *, activation: str, at_once: int
) -> None:
    for rows in code.batches(y.shape[0], at_once):
        for output in _groups(code, y.shape[1]):
            sums = Sums(code, [bias.data[output]] * at_once)
            for input_ in code.range(x.shape[1]):
                sums.add(kernel.at(input_)[output], [x.at(row) + input_ for row in rows])
            for row, total in zip(rows, sums, strict=True):
                y.at(row)[output] = _activated(total, activation)


def _depthwise(
    code: Code, x: Buffer, kernel: Buffer, bias: Buffer, y: Buffer, *, activation: str, stride: int
) -> None:
    batch, time, frequency, channels = y.shape
    for example, row in code.grid(batch, time):
        for columns in code.batches(frequency, _COLUMNS_AT_ONCE):
            for channel in _groups(code, channels):
                sums = [code.register(bias.data[channel]) for _ in columns]
                for i, j in code.grid(*kernel.shape[:2]):
                    factor, values = kernel.at(i, j)[channel], x.at(example, row * stride + i, j)
                    for column, total in zip(columns, sums, strict=True):
                        total[0] += (values + channel)[column * stride * channels] * factor
                for column, total in zip(columns, sums, strict=True):
                    y.at(example, row, column)[channel] = _activated(total[0], activation)


def _widened(x: Array) -> Array:
    missing = LANES - x.shape[-1]
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, missing)]) if missing > 0 else x


def pointwise(x: Array, kernel: Array, bias: Array, activation: str) -> Array:
    """A 1x1 convolution."""
    rows, wide = x.reshape(-1, kernel.shape[2]), (_widened(kernel[0, 0]), _widened(bias))
    constants = {"activation": activation, "at_once": sums_in_registers()}
    [y] = call(_pointwise, (rows, *wide), (len(rows), len(wide[1])), **constants)
    return y[:, : len(bias)].reshape(*x.shape[:3], -1)


def depthwise(padded: Array, kernel: Array, bias: Array, stride: int, activation: str) -> Array:
    """Each channel under its own square filter, wherever that fits."""
    inputs = [_widened(each) for each in (padded, kernel, bias)]
    sizes = [(size - len(kernel)) // stride + 1 for size in padded.shape[1:3]]
    shape = (len(padded), *sizes, len(inputs[2]))
    return call(_depthwise, inputs, shape, activation=activation, stride=stride)[0][
        ..., : len(bias)
    ]
