"""The mean of Eq. 16 without its convolution.

Pooling, convolution, upsampling and the mean are all linear. So each tap of the kernel meets one
weighted sum of the input, and the weights are a product of one over time and one over frequency.
"""

import functools
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def _tap_weights(size: int, factor: int) -> Float[np.ndarray, "4 size"]:
    """What each cell along one axis adds to the mean through each of three taps, and directly."""
    block = np.arange(size) // factor
    copies = np.pad(np.bincount(block), 1)
    share = np.ones(size)
    share[-1] += -size % factor  # The last cell also fills a partial block.
    taps = [copies[block + 2 - tap] * share / factor for tap in range(3)]
    return (np.stack([*taps, np.ones(size)]) / size).astype(np.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _tap_sums(x: Float[Array, "batch size rest"], size: int, factor: int) -> Array:
    # With a batch axis on the weights too, XLA has no need to transpose x.
    return jnp.broadcast_to(_tap_weights(size, factor), (len(x), 4, size)) @ x


def _backward(size: int, factor: int, _: None, dy: Array) -> tuple[Array]:
    """Four terms are too few for a matrix product to pay."""
    terms = [
        row[None, :, None] * dy[:, i, None] for i, row in enumerate(_tap_weights(size, factor))
    ]
    return (functools.reduce(jnp.add, terms),)


_tap_sums.defvjp(lambda x, size, factor: (_tap_sums(x, size, factor), None), _backward)


def mean_with_context(x: Array, kernel: Array, factors: tuple[int, int]) -> Array:
    """mean(x + upsample(convolve(mean_pool(x)))) over time and frequency, in float32."""
    batch, time, frequency, channels = x.shape
    rows = cast(Array, _tap_sums(x.astype(jnp.float32).reshape(batch, time, -1), time, factors[0]))
    sums = cast(Array, _tap_sums(rows.reshape(-1, frequency, channels), frequency, factors[1]))
    sums = sums.reshape(batch, 4, 4, channels)
    return sums[:, 3, 3] + sums[:, :3, :3].reshape(batch, -1) @ kernel.reshape(-1, channels)
