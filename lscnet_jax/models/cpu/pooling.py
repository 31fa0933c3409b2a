"""Pooling and upsampling in few passes over memory, and without select-and-scatter."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lscnet_jax.models.cpu.fusion import stored


def _blocks(x: Array) -> Array:
    """(batch, time, 2, frequency, 2, channel). A repeated edge changes no maximum."""
    batch, time, frequency, channels = x.shape
    if time % 2 or frequency % 2:
        x = jnp.pad(x, ((0, 0), (0, time % 2), (0, frequency % 2), (0, 0)), "edge")
    return x.reshape(batch, x.shape[1] // 2, 2, x.shape[2] // 2, 2, channels)


def _corners(blocks: Array) -> list[Array]:
    return [blocks[:, :, i, :, j] for i in range(2) for j in range(2)]


def max_pool(x: Array) -> Array:
    """For inference. If it is differentiated, tied cells share the gradient."""
    return stored(lambda blocks: functools.reduce(jnp.maximum, _corners(blocks)), _blocks(x))


def sums(x: Array) -> tuple[Array, Array]:
    """The sums of x and of its square, by example and channel, in float32."""
    x = x.astype(jnp.float32)
    return x.sum((1, 2)), (x * x).sum((1, 2))


@jax.custom_vjp
def extremes_and_sums(x: Array, falling: Array) -> tuple[Array, tuple[Array, Array]]:
    """Each 2x2 block's maximum, or its minimum in `falling` channels, and `sums(x)`.

    That is all that BatchNorm and a max pool after it need of x, so that the rest of their work,
    and of their gradient's, is done on a quarter of the cells.
    """

    def extremes(blocks: Array, falling: Array) -> Array:
        low, high = (functools.reduce(f, _corners(blocks)) for f in (jnp.minimum, jnp.maximum))
        return jnp.where(falling[None, None, None], low, high)

    return stored(extremes, _blocks(x), falling), sums(x)


def _forward(x: Array, falling: Array) -> tuple[tuple[Array, tuple[Array, Array]], tuple]:
    result = extremes_and_sums(x, falling)
    return result, (x, result[0])


def _backward(saved: tuple, cotangents: tuple[Array, tuple[Array, Array]]) -> tuple[Array, None]:
    x, pooled = saved
    dpooled, (dtotal, dsquares) = cotangents

    def first_winner(blocks: Array, pooled: Array) -> Array:
        a, b, c, _ = (corner == pooled for corner in _corners(blocks))
        return jnp.where(a, 0, jnp.where(b, 1, jnp.where(c, 2, 3)))

    def gradient(blocks: Array, winner: Array, dpooled: Array, add: Array, times: Array) -> Array:
        won = winner[:, :, None, :, None] == jnp.arange(4).reshape(1, 1, 2, 1, 2, 1)
        add, times = (each[:, None, None, None, None] for each in (add, times))
        routed = jnp.where(won, dpooled[:, :, None, :, None], 0)
        return (routed + add + times * blocks).astype(x.dtype)

    blocks = _blocks(x)
    winner = stored(first_winner, blocks, pooled)
    dx = stored(gradient, blocks, winner, dpooled, dtotal, 2 * dsquares)
    dx = dx.reshape(len(x), 2 * pooled.shape[1], 2 * pooled.shape[2], -1)
    return dx[:, : x.shape[1], : x.shape[2]], None


extremes_and_sums.defvjp(_forward, _backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def sum_blocks(x: Array, factors: tuple[int, int]) -> Array:
    """Sums over whole blocks of (time, frequency) cells."""

    def along(axis: int, x: Array) -> Array:
        step = factors[axis - 1]
        parts = [jax.lax.slice_in_dim(x, i, None, step, axis) for i in range(step)]
        return sum(parts[1:], parts[0])

    return stored(lambda x: along(2, along(1, x)), x)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def repeat_cells(x: Array, factors: tuple[int, int]) -> Array:
    """Each cell as a block of copies: the transpose of `sum_blocks`."""
    batch, time, frequency, channels = x.shape
    shape = (batch, time, factors[0], frequency, factors[1], channels)
    x = stored(lambda x: jnp.broadcast_to(x[:, :, None, :, None], shape), x)
    return x.reshape(batch, time * factors[0], frequency * factors[1], channels)


sum_blocks.defvjp(lambda x, f: (sum_blocks(x, f), None), lambda f, _, dy: (repeat_cells(dy, f),))
repeat_cells.defvjp(lambda x, f: (repeat_cells(x, f), None), lambda f, _, dy: (sum_blocks(dy, f),))
