"""The few operations that take nearly all of the network's time."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lscnet_jax.models import gpu
from lscnet_jax.models.cpu import context, convolution, pooling, winograd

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


def is_tuned_for_cpu() -> bool:
    return not _plain.value and jax.default_backend() == "cpu"


def is_tuned_for_gpu() -> bool:
    return not _plain.value and jax.default_backend() == "gpu"


def convolve(x: Image, kernel: Array) -> Image:
    """A stride-1 convolution by a 1x1 or 3x3 kernel, with zero padding that keeps the size."""
    kernel = kernel.astype(x.dtype)
    if not is_tuned_for_cpu():
        return jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
    if len(kernel) == 1:
        return convolution.convolve_1x1(x, kernel)
    method = winograd if winograd.pays(x, kernel) else convolution
    return method.convolve_3x3(x.astype(jnp.float32), kernel.astype(jnp.float32)).astype(x.dtype)


def batch_norm(
    x: Image, scale: Array, bias: Array, batch: Batch, *, pool: bool = False
) -> tuple[Image, Array, Array]:
    """Normalise by the real examples of all devices, then `max_pool` if asked.

    Returns the result, mean and variance.
    """
    if is_tuned_for_gpu():
        return _batch_norm_on_gpu(x, scale, bias, batch, pool)
    weights = jnp.ones(len(x)) if batch.weights is None else batch.weights
    count = weights.sum() * (x.shape[1] * x.shape[2])
    pool_first = pool and is_tuned_for_cpu()
    if pool_first:
        x, (total, squares) = pooling.extremes_and_sums(x, scale < 0)
    else:
        total, squares = pooling.sums(x)
    # One array, since the devices wait for each other once for each.
    sums = jnp.concatenate([weights @ total, weights @ squares, count[None]])
    sums = jax.lax.psum(sums, batch.axis_name) if batch.axis_name else sums
    mean, mean_square = jnp.split(sums[:-1] / sums[-1], 2)
    variance = jnp.maximum(mean_square - jnp.square(mean), 0)
    gain = scale * jax.lax.rsqrt(variance + NORM_EPSILON)
    y = (x * gain[None, None, None] + (bias - mean * gain)[None, None, None]).astype(x.dtype)
    return max_pool(y) if pool and not pool_first else y, mean, variance


def _batch_norm_on_gpu(
    x: Image, scale: Array, bias: Array, batch: Batch, pool: bool
) -> tuple[Image, Array, Array]:
    """With the sums apart: XLA joins their exchanges, and joining arrays would cost launches."""
    weights = jnp.ones(len(x)) if batch.weights is None else batch.weights
    sums = (*gpu.sums(x, weights), weights.sum() * (x.shape[1] * x.shape[2]))
    total, squares, count = jax.lax.psum(sums, batch.axis_name) if batch.axis_name else sums
    mean = total / count
    variance = jnp.maximum(squares / count - jnp.square(mean), 0)
    gain = scale * jax.lax.rsqrt(variance + NORM_EPSILON)
    y = gpu.affine(x, gain, bias - mean * gain)
    return gpu.max_pool(y) if pool else y, mean, variance


def max_pool(x: Image) -> Image:
    """2x2 maximum. An odd size rounds up, so that no frame is dropped."""
    if is_tuned_for_cpu():
        return pooling.max_pool(x)
    padding = ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0))
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), padding)


def mean_pool(x: Image, factors: tuple[int, int]) -> Image:
    """Means over blocks of (time, frequency) cells; the last value fills a partial block."""
    if factors == (1, 1):
        return x
    batch, time, frequency, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, -time % factors[0]), (0, -frequency % factors[1]), (0, 0)), "edge")
    if is_tuned_for_cpu():
        total = jnp.asarray(pooling.sum_blocks(x.astype(jnp.float32), factors))
        return (total / (factors[0] * factors[1])).astype(x.dtype)
    blocks = (x.shape[1] // factors[0], factors[0], x.shape[2] // factors[1], factors[1])
    return x.reshape(batch, *blocks, channels).mean((2, 4))


def upsample(x: Image, factors: tuple[int, int], like: Image) -> Image:
    """Nearest-neighbour upsampling, cut to the exact size of `like`."""
    if is_tuned_for_cpu():
        x = pooling.repeat_cells(x, factors)
    else:
        x = jnp.repeat(jnp.repeat(x, factors[0], axis=1), factors[1], axis=2)
    return x[:, : like.shape[1], : like.shape[2]]


def mean_with_context(x: Image, kernel: Array, bias: Array, factors: tuple[int, int]) -> Array:
    """The mean over time and frequency of Eq. 16, x + up(conv(pool(x))), in float32."""
    if is_tuned_for_cpu():
        return context.mean_with_context(x, kernel, factors) + bias[None]
    coarse = convolve(mean_pool(x, factors), kernel) + bias.astype(x.dtype)[None, None, None]
    return (x + upsample(coarse, factors, like=x)).mean((1, 2), dtype=jnp.float32)
