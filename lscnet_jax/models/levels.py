"""Taking the recorder out of a window of features: its gain, and bands that training never had."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lscnet_jax.features.frames import FLOOR
from lscnet_jax.models.kernels import Image

RANGE_DB = 70.0
"""How far below a window's peak the network hears."""
_LEAST_PEAK = 10 * FLOOR  # A fainter window is not amplified any further.
_NEPERS_PER_DB = math.log(10) / 10


def power_of(features_db: Array) -> Array:
    return jnp.maximum(jnp.exp(features_db * _NEPERS_PER_DB) - FLOOR, 0)


def decibels_of(power: Array, floor: float = FLOOR) -> Array:
    return jnp.log(power + floor) / _NEPERS_PER_DB


def band_positions(bands: int) -> Float[np.ndarray, " bands"]:
    """The middle of each band, on a scale from 0 to 1."""
    return ((np.arange(bands) + 0.5) / bands).astype(np.float32)


def relative_to_peak(x: Image, bandwidth: Float[Array, " 1"]) -> Image:
    """Each window in dB below its strongest cell, down to `RANGE_DB`.

    Bands above `bandwidth`, a share of them all, are emptied first.
    """
    kept = (band_positions(x.shape[2]) < bandwidth).astype(x.dtype)
    power = power_of(x) * kept[None, None, :, None]
    peak = jnp.maximum(power.max(axis=(1, 2, 3), keepdims=True), _LEAST_PEAK)
    return decibels_of(power / peak, 10 ** (-RANGE_DB / 10))
