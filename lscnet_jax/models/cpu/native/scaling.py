"""BatchNorm's passes over an image, with the ReLU and the max pool that may follow it.

An output is the largest of gain * x + offset in a square of `size` cells, and at least the floor.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from jaxtyping import Array, Float

from lscnet_jax.models.cpu.native.calls import Kernel, Shape, call
from lscnet_jax.models.cpu.native.code import Buffer, Code, Integer, Pointer, Vector
from lscnet_jax.models.cpu.native.widths import lanes_for

Scaling = Float[Array, "3 channel"]
"""Gain, offset and floor."""
Pairs = Float[Array, "batch 2 channel"]
"""Two numbers for each example and channel."""


class _Row(NamedTuple):
    """One row of outputs, in one group of channels."""

    example: Integer
    row: Integer
    channel: Integer

    def cell(self, image: Buffer, column: Integer) -> Pointer:
        return image.at(self.example, self.row, column) + self.channel

    def square(self, image: Buffer, column: Integer, size: int) -> list[Pointer]:
        """An output's cells. At an odd edge, a cell stands for its missing neighbour too."""
        rows, columns = (
            [(index * size + i).at_most(length - 1) if i else index * size for i in range(size)]
            for index, length in zip((self.row, column), image.shape[1:3], strict=True)
        )
        return [image.at(self.example, i, j) + self.channel for i in rows for j in columns]

    def pair(self, pairs: Buffer) -> list[Pointer]:
        return [pairs.at(self.example, i) + self.channel for i in range(2)]

    def add_to(self, pairs: Buffer, sums: list[Pointer]) -> None:
        for total, own in zip(self.pair(pairs), sums, strict=True):
            total[0] += own[0]

    def scaling(self, scaling: Buffer) -> list[Vector]:
        return [scaling.at(i)[self.channel] for i in range(3)]


def _rows(code: Code, image: Buffer) -> Iterator[_Row]:
    batch, time, _, channels = image.shape
    return map(_Row._make, code.grid(batch, time, (channels, code.lanes)))


def _routed(dy: Vector, values: list[Vector], scaling: list[Vector]) -> list[Vector]:
    """The gradient of each scaled cell: all for the first largest, if that is above the floor."""
    gain, offset, floor = scaling
    scaled, shares = [value * gain + offset for value in values], []
    largest = functools.reduce(Vector.at_least, scaled)
    left = (largest > floor).pick(dy, dy.code.vector(0))
    for each in scaled[:-1]:
        shares.append((largest > each).pick(dy.code.vector(0), left))
        left -= shares[-1]
    return [*shares, left]


def _sums(code: Code, x: Buffer, pairs: Buffer) -> None:
    code.clear(pairs)
    for row in _rows(code, x):
        total, squares = code.register(0), code.register(0)
        for column in code.range(x.shape[2]):
            value = row.cell(x, column)[0]
            total[0] += value
            squares[0] += value * value
        row.add_to(pairs, [total, squares])


def _scale(code: Code, x: Buffer, scaling: Buffer, y: Buffer, *, size: int) -> None:
    for row in _rows(code, y):
        gain, offset, floor = row.scaling(scaling)
        for column in code.range(y.shape[2]):
            scaled = (cell[0] * gain + offset for cell in row.square(x, column, size))
            row.cell(y, column)[0] = functools.reduce(Vector.at_least, scaled).at_least(floor)


def _scaling_gradient(
    code: Code, x: Buffer, scaling: Buffer, dy: Buffer, pairs: Buffer, *, size: int
) -> None:
    code.clear(pairs)
    for row in _rows(code, dy):
        own, dgain, doffset = row.scaling(scaling), code.register(0), code.register(0)
        for column in code.range(dy.shape[2]):
            values = [cell[0] for cell in row.square(x, column, size)]
            shares = _routed(row.cell(dy, column)[0], values, own)
            dgain[0] += functools.reduce(
                Vector.__add__, map(Vector.__mul__, shares, values, strict=True)
            )
            doffset[0] += functools.reduce(Vector.__add__, shares)
        row.add_to(pairs, [dgain, doffset])


def _input_gradient(
    code: Code, x: Buffer, scaling: Buffer, dy: Buffer, dsums: Buffer, dx: Buffer, *, size: int
) -> None:
    for row in _rows(code, dy):
        own, (dtotal, dsquares) = row.scaling(scaling), (each[0] for each in row.pair(dsums))
        for column in code.range(dy.shape[2]):
            values = [cell[0] for cell in row.square(x, column, size)]
            shares = _routed(row.cell(dy, column)[0], values, own)
            cells = zip(row.square(dx, column, size), values, shares, strict=True)
            for cell, value, share in reversed([*cells]):  # So a cell outlasts its stand-in.
                cell[0] = dtotal + dsquares * 2 * value + share * own[0]


def _run(kernel: Kernel, shape: Shape, *inputs: Array, **constants: int) -> Array:
    return call(kernel, inputs, shape, lanes=lanes_for(shape[-1]), **constants)[0]


def sums(x: Array) -> Pairs:
    """Of x and of its square."""
    return _run(_sums, (len(x), 2, x.shape[3]), x)


def scale(x: Array, scaling: Scaling, size: int) -> Array:
    shape = len(x), -(-x.shape[1] // size), -(-x.shape[2] // size), x.shape[3]
    return _run(_scale, shape, x, scaling, size=size)


def scaling_gradient(x: Array, scaling: Scaling, dy: Array, size: int) -> Pairs:
    """Of the gain and of the offset."""
    return _run(_scaling_gradient, (len(x), 2, x.shape[3]), x, scaling, dy, size=size)


def input_gradient(x: Array, scaling: Scaling, dy: Array, dsums: Pairs, size: int) -> Array:
    """Through both `scale` and `sums`."""
    return _run(_input_gradient, x.shape, x, scaling, dy, dsums, size=size)
