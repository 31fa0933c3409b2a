"""The few operations that take nearly all of the network's time."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lscnet_jax.models import cpu_convolution, cpu_pooling

Image = Float[Array, "batch time frequency channel"]
NORM_EPSILON = 1e-5
# Unlike a global, this is part of the key of JAX's trace caches.
_plain = jax.make_user_context(False)


class Batch(NamedTuple):
    """What BatchNorm must know about a training batch that is spread over devices."""

    weights: Float[Array, " batch"] | None = None
    """1 for a real example and 0 for a filler. None where every example is real."""
    axis_name: str | None = None
    """The pmap axis that statistics are summed over."""


@contextlib.contextmanager
def plain() -> Iterator[None]:
    """Trace with JAX's own operations, whatever the platform: for export and as the reference."""
    with _plain(True):
        yield


def _tuned_for_cpu() -> bool:
    return not _plain.value and jax.default_backend() == "cpu"


def convolve(x: Image, kernel: Array) -> Image:
    """A stride-1 convolution with zero padding that keeps the size."""
    if _tuned_for_cpu():
        kernel = kernel.astype(x.dtype)
        if len(kernel) == 1:
            return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0]).reshape(*x.shape[:3], -1)
        return cpu_convolution.convolve_3x3(x, kernel)
    return jax.lax.conv_general_dilated(
        x, kernel.astype(x.dtype), (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def batch_norm(x: Image, scale: Array, bias: Array, batch: Batch) -> tuple[Image, Array, Array]:
    """Normalise by the real examples of all devices. Returns the result, mean and variance."""
    wide = x.astype(jnp.float32)
    weights = jnp.ones(len(x)) if batch.weights is None else batch.weights
    sums = (weights @ wide.mean((1, 2)), weights @ jnp.square(wide).mean((1, 2)), weights.sum())
    total, squares, count = jax.lax.psum(sums, batch.axis_name) if batch.axis_name else sums
    mean = total / count
    variance = jnp.maximum(squares / count - jnp.square(mean), 0)
    gain = scale * jax.lax.rsqrt(variance + NORM_EPSILON)
    return (
        (wide * gain[None, None, None] + (bias - mean * gain)[None, None, None]).astype(x.dtype),
        mean,
        variance,
    )


def max_pool(x: Image) -> Image:
    """2x2 maximum. An odd size rounds up, so that no frame is dropped."""
    padding = ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0))
    if _tuned_for_cpu():
        return cpu_pooling.max_pool_even(jnp.pad(x, padding, constant_values=-jnp.inf))
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), padding)


def mean_pool(x: Image, factors: tuple[int, int]) -> Image:
    """Means over blocks of (time, frequency) cells; the last value fills a partial block."""
    batch, time, frequency, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, -time % factors[0]), (0, -frequency % factors[1]), (0, 0)), "edge")
    blocks = (x.shape[1] // factors[0], factors[0], x.shape[2] // factors[1], factors[1])
    return x.reshape(batch, *blocks, channels).mean((2, 4))


def upsample(x: Image, factors: tuple[int, int], like: Image) -> Image:
    """Nearest-neighbour upsampling, cut to the exact size of `like`."""
    x = jnp.repeat(jnp.repeat(x, factors[0], axis=1), factors[1], axis=2)
    return x[:, : like.shape[1], : like.shape[2]]
