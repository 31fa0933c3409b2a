"""The few operations that take nearly all of the network's time."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lscnet_jax.models import gpu
from lscnet_jax.models.cpu import context, convolution, pooling
from lscnet_jax.models.cpu.batch_norm import normalise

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
    y = convolution.convolve_3x3(x.astype(jnp.float32), kernel.astype(jnp.float32))
    return y.astype(x.dtype)


def _solve(
    axis_name: str | None, cells: int, sums: Array, parameters: tuple[Array, Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """From each example's sums of x and of its square: gain and offset, mean and variance."""
    scale, bias, weights = parameters
    weights = jax.lax.stop_gradient(weights)
    # One array, since the devices wait for each other once for each.
    own = jnp.append((weights[:, None, None] * sums).sum(axis=0), weights.sum() * cells)
    joined = jax.lax.psum(own, axis_name) if axis_name else own
    return _affine(scale, bias, *jnp.split(joined[:-1] / joined[-1], 2))


def _affine(
    scale: Array, bias: Array, mean: Array, mean_square: Array
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    variance = jnp.maximum(mean_square - jnp.square(mean), 0)
    gain = scale * jax.lax.rsqrt(variance + NORM_EPSILON)
    return (gain, bias - mean * gain), (mean, variance)


def batch_norm(
    x: Image, scale: Array, bias: Array, batch: Batch, *, pool: bool = False, relu: bool = False
) -> tuple[Image, Array, Array]:
    """Normalise by the real examples of all devices, then `max_pool` and a ReLU if asked.

    Returns the result, mean and variance.
    """
    weights = jnp.asarray(jnp.ones(len(x)) if batch.weights is None else batch.weights, "float32")
    cells, parameters = x.shape[1] * x.shape[2], (scale, bias, weights)
    solve = functools.partial(_solve, batch.axis_name, cells)
    if is_tuned_for_cpu():
        y, statistics = normalise(solve, 1 + pool, 0.0 if relu else -math.inf, x, parameters)
        return y, *statistics
    if is_tuned_for_gpu():
        # With the sums apart: XLA joins their exchanges, and joining arrays would cost launches.
        sums = (*gpu.sums(x, weights), weights.sum() * cells)
        total, squares, count = jax.lax.psum(sums, batch.axis_name) if batch.axis_name else sums
        affine, statistics = _affine(scale, bias, total / count, squares / count)
        y = gpu.affine(x, *affine)
        y = gpu.max_pool(y) if pool else y
    else:
        wide = x.astype(jnp.float32)
        sums = jnp.stack([wide.sum((1, 2)), jnp.square(wide).sum((1, 2))], axis=1)
        (gain, offset), statistics = solve(sums, parameters)
        y = (x * gain[None, None, None] + offset[None, None, None]).astype(x.dtype)
        y = max_pool(y) if pool else y
    return jax.nn.relu(y) if relu else y, *statistics


def max_pool(x: Image) -> Image:
    """2x2 maximum. An odd size rounds up, so that no frame is dropped."""
    if is_tuned_for_cpu():
        return pooling.max_pool(x)
    padding = ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0))
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), padding)


def _in_whole_blocks(x: Image, factors: tuple[int, int]) -> Image:
    """The last value fills a partial block of (time, frequency) cells."""
    lacking = [(0, -size % factor) for size, factor in zip(x.shape[1:3], factors, strict=True)]
    return jnp.pad(x, ((0, 0), *lacking, (0, 0)), "edge")


def _blocks(x: Image, factors: tuple[int, int]) -> Float[Array, "batch time _ frequency _ channel"]:
    batch, time, frequency, channels = x.shape
    blocks = (time // factors[0], factors[0], frequency // factors[1], factors[1])
    return x.reshape(batch, *blocks, channels)


def mean_pool(x: Image, factors: tuple[int, int]) -> Image:
    """Means over blocks of (time, frequency) cells."""
    if factors == (1, 1):
        return x
    x = _in_whole_blocks(x, factors)
    if is_tuned_for_cpu():
        total = jnp.asarray(pooling.sum_blocks(x.astype(jnp.float32), factors))
        return (total / (factors[0] * factors[1])).astype(x.dtype)
    return _blocks(x, factors).mean((2, 4))


def as_patches(x: Image, factors: tuple[int, int]) -> Image:
    """Each block of (time, frequency) cells as the channels of one: a smaller map, with no loss."""
    if factors == (1, 1):
        return x
    blocks = _blocks(_in_whole_blocks(x, factors), factors).swapaxes(2, 3)
    return blocks.reshape(*blocks.shape[:3], -1)


def mean_cells(x: Image) -> Float[Array, "batch channel"]:
    if not is_tuned_for_cpu():
        return x.mean((1, 2))
    rows = x.reshape(len(x), -1, x.shape[-1])  # XLA's own sum over a few long rows is slow.
    return (jnp.full((len(x), 1, rows.shape[1]), 1 / rows.shape[1], x.dtype) @ rows)[:, 0]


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
