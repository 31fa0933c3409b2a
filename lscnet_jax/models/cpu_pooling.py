"""Max pooling without select-and-scatter, which XLA's CPU back end runs one cell at a time."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def _corners(x: Array) -> list[Array]:
    batch, time, frequency, channels = x.shape
    x = x.reshape(batch, time // 2, 2, frequency // 2, 2, channels)
    return [x[:, :, i, :, j] for i in range(2) for j in range(2)]


@jax.custom_vjp
def max_pool_even(x: Array) -> Array:
    a, b, c, d = _corners(x)
    return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))


def _forward(x: Array) -> tuple[Array, Array]:
    a, b, c, _ = _corners(x)
    y = max_pool_even(x)
    return y, jnp.where(a == y, 0, jnp.where(b == y, 1, jnp.where(c == y, 2, 3)))


def _backward(winner: Array, dy: Array) -> tuple[Array]:
    batch, time, frequency, channels = dy.shape
    corner = jnp.arange(4).reshape(1, 1, 2, 1, 2, 1)
    dx = jnp.where(winner[:, :, None, :, None] == corner, dy[:, :, None, :, None], 0)
    return (dx.reshape(batch, 2 * time, 2 * frequency, channels),)


max_pool_even.defvjp(_forward, _backward)
