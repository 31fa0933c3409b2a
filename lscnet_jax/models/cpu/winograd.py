"""Winograd's F(4x4, 3x3): a 4x4 tile of outputs from 36 products, where the definition takes 144.

With d a 6x6 window of the input and g the kernel, the tile is A'[(G g G') * (B' d B)]A (Lavin
and Gray, 2016). Summing over channels turns each of the 36 products into one matrix product.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from lscnet_jax.models.cpu.fusion import stored

TILE, WINDOW = 4, 6
_CHUNK_BYTES = 5 * 2**19
_MIN_CHANNELS, _MIN_PRODUCTS = 8, 2**20


def _matrices() -> tuple[np.ndarray, ...]:
    """B', G and A', by polynomial interpolation at five points and infinity."""
    points = np.array([0, 0.625, -0.625, 1.5, -1.5])  # These round less than 0, +-1, +-2.

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    matrices = np.linalg.inv(evaluation(WINDOW)).T.round(12), evaluation(3), evaluation(TILE).T
    return tuple(matrix.astype(np.float32) for matrix in matrices)


_INPUT, _KERNEL, _OUTPUT = _matrices()
_KERNEL_2D = np.kron(_KERNEL, _KERNEL).reshape(6, 6, 9).swapaxes(0, 1).reshape(36, 9)


def pays(x: Array, kernel: Array) -> bool:
    """Whether enough channels share the transforms, and the layer is worth compiling them for."""
    return min(kernel.shape[2:]) >= _MIN_CHANNELS and x.size * kernel.shape[3] >= _MIN_PRODUCTS


def _mix(matrix: np.ndarray, parts: Sequence[Array], axis: int) -> Array:
    """The matrix times a list of arrays, with its rows along a new axis."""
    shape = (*parts[0].shape[:axis], len(matrix), *parts[0].shape[axis:])
    others = [i for i in range(len(shape)) if i != axis]
    terms = [
        lax.mul(
            lax.broadcast_in_dim(column, shape, [axis]), lax.broadcast_in_dim(part, shape, others)
        )
        for column, part in zip(matrix.T, parts, strict=True)
    ]
    return sum(terms[1:], terms[0])


def _unstack(x: Array, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])]


def _windows(x: Array, axis: int) -> list[Array]:
    span = x.shape[axis] - WINDOW + 1
    return [lax.slice_in_dim(x, i, i + span, TILE, axis) for i in range(WINDOW)]


def _overlap_add(parts: Sequence[Array], axis: int) -> Array:
    """The transpose of B' over windows along `axis`. A window's ends lie in the tiles beside it."""

    def shifted(part: Array, by: int) -> Array:
        edges = [(by, -by, 0) if i == axis else (0, 0, 0) for i in range(part.ndim)]
        return lax.pad(part, np.float32(0), edges)

    ends = np.zeros((TILE, 2), np.float32)
    ends[-1, 0], ends[0, 1] = _INPUT[0, 0], _INPUT[-1, -1]
    parts = [*parts, shifted(parts[0], -1), shifted(parts[-1], 1)]
    return _mix(np.hstack([_INPUT.T[1:-1], ends]), parts, axis + 1)


def _pad_to_tiles(x: Array, border: int) -> Array:
    edges = [(border, border + -size % TILE) for size in x.shape[1:3]]
    return jnp.pad(x, [(0, 0), *edges, (0, 0)])


def _tiles(x: Array) -> tuple[int, int, int]:
    return len(x), -(-x.shape[1] // TILE), -(-x.shape[2] // TILE)


def _join_tiles(x: Array, like: Array) -> Array:
    x = x.reshape(len(x), x.shape[1] * TILE, x.shape[3] * TILE, -1)
    return x[:, : like.shape[1], : like.shape[2]]


# In the comments, i and j count the six products along time and frequency, and t and f the tiles.
def _transform_input(x: Array) -> Array:
    x = stored(lambda x: _mix(_INPUT, _windows(x, 2), 1), _pad_to_tiles(x, 1))  # batch j time f
    x = stored(lambda x: _mix(_INPUT, _windows(x.swapaxes(0, 1), 2), 1), x)  # j i batch t f
    return x.reshape(WINDOW**2, -1, x.shape[-1])


def _output(transformed: Array, weights: Array, like: Array) -> Array:
    y = (transformed @ weights).reshape(WINDOW, WINDOW, *_tiles(like), -1)
    y = stored(lambda y: _mix(_OUTPUT, _unstack(y, 1), 3), y)  # j batch t 4 f
    y = stored(lambda y: _mix(_OUTPUT, _unstack(y, 0), 4), y)  # batch t 4 f 4
    return _join_tiles(y, like)


def _gradients(transformed: Array, weights: Array, dy: Array) -> tuple[Array, Array]:
    """The gradients of the input and of the weights: each forward step, transposed."""
    batch, time, frequency = _tiles(dy)
    d = _pad_to_tiles(dy, 0).reshape(batch, time, TILE, frequency, TILE, -1)
    d = stored(lambda d: _mix(_OUTPUT.T, _unstack(d, 4), 1), d)  # batch j t 4 f
    d = stored(lambda d: _mix(_OUTPUT.T, _unstack(d.swapaxes(0, 1), 3), 1), d)  # j i batch t f
    d = d.reshape(WINDOW**2, -1, d.shape[-1])
    dx = jnp.einsum("pno,pio->pni", d, weights).reshape(WINDOW, WINDOW, *_tiles(dy), -1)
    dx = stored(lambda dx: _overlap_add(_unstack(dx, 1), 2), dx)  # j batch t 4 f
    dx = stored(lambda dx: _overlap_add(_unstack(dx, 0), 3), dx)  # batch t 4 f 4
    return _join_tiles(dx, dy), transformed.mT @ d


def _chunk_size(x: Array, kernel: Array) -> int:
    """The most examples that divide the batch and whose products stay in the cache."""
    batch, time, frequency = _tiles(x)
    each = WINDOW**2 * time * frequency * max(kernel.shape[2:]) * x.dtype.itemsize
    if batch * each <= 2 * _CHUNK_BYTES:
        return batch
    return max(n for n in range(1, max(_CHUNK_BYTES // each, 1) + 1) if batch % n == 0)


@jax.jit
def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    weights = jnp.dot(_KERNEL_2D, kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])
    size = _chunk_size(x, kernel)
    if size == len(x):
        transformed = _transform_input(x)
        return _output(transformed, weights, x), (transformed, weights)
    # Transforming a chunk again for the gradient costs less than fetching it from memory.
    chunks = x.reshape(-1, size, *x.shape[1:])
    y = lax.map(lambda x: _output(_transform_input(x), weights, x), chunks)
    return y.reshape(*x.shape[:3], -1), (chunks, weights)


@jax.jit
def _backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, weights = saved

    def one_chunk(total: Array, chunk: tuple[Array, Array]) -> tuple[Array, Array]:
        dx, dweights = _gradients(_transform_input(chunk[0]), weights, chunk[1])
        return total + dweights, dx

    if x.ndim == 3:
        dx, dweights = _gradients(x, weights, dy)
    else:
        chunks = (x, dy.reshape(*x.shape[:-1], -1))
        dweights, dx = lax.scan(one_chunk, jnp.zeros_like(weights), chunks)
    dkernel = jnp.dot(_KERNEL_2D.T, dweights.reshape(WINDOW**2, -1))
    return dx.reshape(*dy.shape[:3], -1), dkernel.reshape(3, 3, *weights.shape[1:])


@jax.custom_vjp
def convolve_3x3(x: Array, kernel: Array) -> Array:
    """The size-keeping convolution of float32 arrays: the transforms need their digits."""
    return _forward(x, kernel)[0]


convolve_3x3.defvjp(_forward, _backward)
