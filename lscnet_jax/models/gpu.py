"""BatchNorm and its pool in few launches, which are what so small a network costs on a GPU."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def _channel_sums(a: Array, b: Array) -> tuple[Array, Array]:
    """In one reduction. XLA splits a long one in two, and would finish each sum by itself."""
    zero = jnp.zeros((), a.dtype)
    return jax.lax.reduce((a, b), (zero, zero), lambda p, q: (p[0] + q[0], p[1] + q[1]), (0, 1, 2))


def _cells(per_channel: Array) -> Array:
    return per_channel[None, None, None]


@jax.custom_vjp
def sums(x: Array, weights: Array) -> tuple[Array, Array]:
    """The sums of x and of its square by channel, in float32, with a weight for each example."""
    weighted = x * weights[:, None, None, None]
    return _channel_sums(weighted, weighted * x)


def _sums_backward(saved: tuple[Array, Array], dsums: tuple[Array, Array]) -> tuple[Array, None]:
    (x, weights), (dtotal, dsquares) = saved, dsums
    dx = weights[:, None, None, None] * (_cells(dtotal) + _cells(2 * dsquares) * x)
    return dx.astype(x.dtype), None


sums.defvjp(lambda *inputs: (sums(*inputs), inputs), _sums_backward)


@jax.custom_vjp
def affine(x: Array, gain: Array, offset: Array) -> Array:
    return (x * _cells(gain) + _cells(offset)).astype(x.dtype)


def _affine_backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array, Array]:
    (x, gain), dy = saved, dy.astype(jnp.float32)
    dgain, doffset = _channel_sums(dy * x, dy)
    return (dy * _cells(gain)).astype(x.dtype), dgain, doffset


affine.defvjp(lambda x, gain, offset: (affine(x, gain, offset), (x, gain)), _affine_backward)


def max_pool(x: Array) -> Array:
    """2x2 maximum, where the first of tied cells wins. Its gradient needs no scatter."""

    def larger(a: Array, b: Array) -> Array:
        return jnp.where(a >= b, a, b)

    batch, time, frequency, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, time % 2), (0, frequency % 2), (0, 0)), constant_values=-jnp.inf)
    blocks = x.reshape(batch, x.shape[1] // 2, 2, x.shape[2] // 2, 2, channels)
    rows = larger(blocks[:, :, :, :, 0], blocks[:, :, :, :, 1])
    return larger(rows[:, :, 0], rows[:, :, 1])
