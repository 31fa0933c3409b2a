"""The mean of Eq. 16 without its convolution.

Pooling, convolution, upsampling and the mean are all linear. So each tap of the kernel meets one
weighted sum of the input, and the weights are a product of one over time and one over frequency.
"""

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


def mean_with_context(x: Array, kernel: Array, factors: tuple[int, int]) -> Array:
    """mean(x + upsample(convolve(mean_pool(x)))) over time and frequency, in float32."""
    batch, time, frequency, channels = x.shape
    # With a batch axis on the weights too, XLA has no need to transpose x.
    over_time = jnp.broadcast_to(_tap_weights(time, factors[0]), (batch, 4, time))
    rows = over_time @ x.astype(jnp.float32).reshape(batch, time, -1)
    over_frequency = jnp.broadcast_to(_tap_weights(frequency, factors[1]), (batch, 4, 4, frequency))
    sums = over_frequency @ rows.reshape(batch, 4, frequency, channels)
    return sums[:, 3, 3] + sums[:, :3, :3].reshape(batch, -1) @ kernel.reshape(-1, channels)
