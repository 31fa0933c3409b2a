"""Pooling and upsampling in few passes over memory, and without select-and-scatter."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lscnet_jax.models.cpu.fusion import stored


def max_pool(x: Array) -> Array:
    """For inference. If it is differentiated, tied cells share the gradient."""

    def largest(blocks: Array) -> Array:
        corners = (blocks[:, :, i, :, j] for i in range(2) for j in range(2))
        return functools.reduce(jnp.maximum, corners)

    batch, time, frequency, channels = x.shape
    if time % 2 or frequency % 2:  # A repeated edge changes no maximum.
        x = jnp.pad(x, ((0, 0), (0, time % 2), (0, frequency % 2), (0, 0)), "edge")
    return stored(largest, x.reshape(batch, x.shape[1] // 2, 2, x.shape[2] // 2, 2, channels))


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
