"""Winograd's F(4x4, 3x3): a 4x4 tile of outputs from 36 products, where the definition takes 144.

With d a 6x6 window of the input and g the kernel, the tile is A'[(G g G') * (B' d B)]A (Lavin
and Gray, 2016). Summing over channels turns each of the 36 products into one matrix product.
A block of tiles goes through all three stages while it is in the cache. A group of channels
fills a vector.
"""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Array

from lscnet_jax.models.cpu.native.calls import Shape, call
from lscnet_jax.models.cpu.native.code import Buffer, Code, Integer, Pointer, Sums, Vector
from lscnet_jax.models.cpu.native.widths import lanes_for, sums_in_registers

_TILE, _PRODUCTS, _BLOCK_TILES = 4, 36, 24


def _matrices() -> tuple[np.ndarray, ...]:
    """B', G and A', by polynomial interpolation at five points and infinity."""
    points = np.array([0, 0.625, -0.625, 1.5, -1.5])  # These round less than 0, +-1, +-2.

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    inverse = np.linalg.inv(evaluation(6)).T
    scales = inverse[range(6), [4, 4, 4, 4, 4, 5]][:, None]  # G bears them, to save B' products.
    return (inverse / scales).round(12), evaluation(3) * scales, evaluation(_TILE).T


_INPUT, _KERNEL, _OUTPUT = _matrices()


def _weighted_sum(weights: np.ndarray, vectors: Sequence[Vector]) -> Vector:
    terms = sorted(zip(weights, vectors, strict=True), key=lambda term: term[0] != 1)
    scaled = (vector if weight == 1 else vector * weight for weight, vector in terms if weight)
    return functools.reduce(operator.add, scaled)


def _transform(matrix: np.ndarray, source: Sequence[Pointer], target: Sequence[Pointer]) -> None:
    """From the cells of X to those of M X M'. Both are listed row by row."""
    rows = []
    for row in itertools.batched(source, matrix.shape[1], strict=True):
        values = [cell[0] for cell in row]
        rows.append([_weighted_sum(weights, values) for weights in matrix])
    for j, column in enumerate(zip(*rows, strict=True)):
        for weights, cell in zip(matrix, target[j :: len(matrix)], strict=True):
            cell[0] = _weighted_sum(weights, column)


def _in_block(
    block: Buffer, channel: Integer, product: Integer | int, tile: Integer | int
) -> Pointer:
    """A block is (group, product, tile, lane). This is where the channel's group lies."""
    lanes = channel.code.lanes
    return block.data + ((channel // lanes * _PRODUCTS + product) * _BLOCK_TILES + tile) * lanes


class _Tiles:
    """An image, (batch, time, frequency, channel), whose tiles are numbered across the batch."""

    def __init__(self, code: Code, image: Buffer, outside: Buffer) -> None:
        """`outside` stands for every cell beyond the image's edges."""
        self._code, self._image, self._outside = code, image, outside
        batch, time, frequency, self.channels = image.shape
        self._down, self._across = ((size + (_TILE - 1)) // _TILE for size in (time, frequency))
        self._count = batch * self._down * self._across

    def blocks(self) -> Iterator[tuple[Integer, Integer]]:
        """Each block's first tile, and how many it has."""
        for first in self._code.range(self._count, _BLOCK_TILES):
            yield first, (self._count - first).at_most(_BLOCK_TILES)

    def _cells(self, tile: Integer, size: int) -> list[Pointer]:
        """The square of cells that is centred on a tile."""
        _, time, frequency, channels = self._image.shape
        row, margin = tile // self._across, (size - _TILE) // 2
        top, left = row % self._down * _TILE - margin, tile % self._across * _TILE - margin
        corner = self._image.data + ((row // self._down * time + top) * frequency + left) * channels
        rows = [((top + i).is_within(time), corner + frequency * channels * i) for i in range(size)]
        columns = [((left + j).is_within(frequency), channels * j) for j in range(size)]
        return [
            (in_time & in_frequency).pick(start + offset, self._outside.data)
            for (in_time, start), (in_frequency, offset) in itertools.product(rows, columns)
        ]

    def _pairs(
        self, first: Integer, count: Integer, size: int, block: Buffer
    ) -> Iterator[tuple[list[Pointer], list[Pointer]]]:
        """For each tile and group of channels: its cells, and its products in the block."""
        for tile in self._code.range(count):
            cells = self._cells(first + tile, size)
            for channel in self._code.range(self.channels, lanes := self._code.lanes):
                start = _in_block(block, channel, 0, tile)
                products = [start + i * _BLOCK_TILES * lanes for i in range(_PRODUCTS)]
                yield [cell + channel for cell in cells], products

    def read(self, matrix: np.ndarray, first: Integer, count: Integer, block: Buffer) -> None:
        for cells, products in self._pairs(first, count, matrix.shape[1], block):
            _transform(matrix, cells, products)

    def write(self, first: Integer, count: Integer, block: Buffer) -> None:
        for cells, products in self._pairs(first, count, _TILE, block):
            _transform(_OUTPUT, products, cells)


def _taps_and_products(
    code: Code, kernel: Buffer, weights: Buffer
) -> Iterator[tuple[list[Pointer], list[Pointer]]]:
    """For each input and group of outputs. Weights are (product, group of outputs, input, lane)."""
    _, _, inputs, outputs = kernel.shape
    for output, input_ in code.grid((outputs, code.lanes), inputs):
        yield (
            [kernel.at(i, j, input_) + output for i, j in np.ndindex(3, 3)],
            [weights.at(i) + (output * inputs + input_ * code.lanes) for i in range(_PRODUCTS)],
        )


def _convolve(
    code: Code,
    x: Buffer,
    kernel: Buffer,
    zeros: Buffer,
    y: Buffer,
    spare: Buffer,
    weights: Buffer,
    x_block: Buffer,
    y_block: Buffer,
    *,
    rows: int,
) -> None:
    source, target, lanes = _Tiles(code, x, zeros), _Tiles(code, y, spare), code.lanes
    for taps, products in _taps_and_products(code, kernel, weights):
        _transform(_KERNEL, taps, products)
    for first, count in source.blocks():
        source.read(_INPUT, first, count, x_block)
        for product, output, tile in code.grid(_PRODUCTS, (target.channels, lanes), (count, rows)):
            sums = Sums(code, [0] * rows)
            for input_ in code.range(source.channels, lanes):
                values = _in_block(x_block, input_, product, tile)
                factors = weights.at(product) + output * source.channels + input_ * lanes
                for lane in range(lanes):
                    numbers = [values + (row * lanes + lane) for row in sums.rows]
                    sums.add(factors[lane * lanes], numbers)
            sums.store(_in_block(y_block, output, product, tile))
        target.write(first, count, y_block)


def _kernel_gradient(
    code: Code,
    x: Buffer,
    dy: Buffer,
    zeros: Buffer,
    dkernel: Buffer,
    dweights: Buffer,
    x_block: Buffer,
    dy_block: Buffer,
    *,
    rows: int,
) -> None:
    source, target, lanes = _Tiles(code, x, zeros), _Tiles(code, dy, zeros), code.lanes
    code.clear(dweights)
    for first, count in source.blocks():
        source.read(_INPUT, first, count, x_block)
        target.read(_OUTPUT.T, first, count, dy_block)
        axes = _PRODUCTS, (target.channels, lanes), (source.channels, rows)
        for product, output, input_ in code.grid(*axes):
            values = _in_block(x_block, input_, product, 0) + input_ % lanes
            factors = _in_block(dy_block, output, product, 0)
            result = dweights.at(product) + output * source.channels + input_ * lanes
            sums = Sums(code, [result[row * lanes] for row in range(rows)])
            for tile in code.range(count * lanes, lanes):
                sums.add(factors[tile], [values + tile + row for row in sums.rows])
            sums.store(result)
    for taps, products in _taps_and_products(code, dkernel, dweights):
        _transform(_KERNEL.T, products, taps)


def _scratch(inputs: int, outputs: int) -> list[Shape]:
    """For weights and two blocks. A spare line puts the products in different cache sets."""
    blocks = [(_PRODUCTS * _BLOCK_TILES * channels,) for channels in (inputs, outputs)]
    return [(_PRODUCTS, inputs * outputs + 16), *blocks]


def convolve(x: Array, kernel: Array) -> Array:
    """The size-keeping convolution."""
    inputs, outputs = kernel.shape[2:]
    shapes = (*x.shape[:3], outputs), (outputs,), *_scratch(inputs, outputs)
    rows = sums_in_registers(lanes := lanes_for(inputs, outputs))
    return call(_convolve, (x, kernel, np.zeros(inputs)), *shapes, lanes=lanes, rows=rows)[0]


def kernel_gradient(x: Array, dy: Array) -> Array:
    channels = x.shape[-1], dy.shape[-1]
    inputs, shapes = (x, dy, np.zeros(max(channels))), [(3, 3, *channels), *_scratch(*channels)]
    lanes = lanes_for(*channels)
    rows = 2 ** (sums_in_registers(lanes).bit_length() - 1)  # So that they divide a group.
    return call(_kernel_gradient, inputs, *shapes, lanes=lanes, rows=rows)[0]
