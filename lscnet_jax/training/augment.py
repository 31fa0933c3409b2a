"""Cutting one example from the tape of frames and augmenting it, inside the compiled step."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lscnet_jax.config import AugmentConfig
from lscnet_jax.features.frames import FLOOR

Crops = Float[Array, "source time frequency channel"]
COLOUR_WAVES = 8


class Draws(NamedTuple):
    """One example's random numbers, uniform from 0 to 1."""

    gain: Array
    stretch: Array
    shift: Array
    mix: Array
    ratio: Array


def margin_frames(config: AugmentConfig, window: int) -> int:
    """How far outside its window a crop can reach."""
    return math.ceil(window / 2 * config.stretch)


def _signed(draw: Array) -> Array:
    return 2 * draw - 1


def _shift(crops: Crops, bands: Array) -> Crops:
    """Move along frequency by a fractional number of bands; the edge bands fill the gap."""
    top = crops.shape[2] - 1
    position = jnp.clip(jnp.arange(top + 1) - bands, 0, top)
    below = position.astype(jnp.int32)
    fraction = (position - below)[None, None, :, None]
    return crops[:, :, below] * (1 - fraction) + crops[:, :, jnp.minimum(below + 1, top)] * fraction


def _colouring(normal: Float[Array, "source waves"], bands: int) -> Float[Array, "source bands"]:
    """Smooth curves over frequency, of mean square 1, as of another microphone or room.

    They are sums of cosines, and the slow ones weigh most.
    """
    orders = np.arange(1, COLOUR_WAVES + 1)[:, None]
    waves = np.cos(orders * np.linspace(0, np.pi, bands)) / np.sqrt(orders)
    return normal @ (waves / np.sqrt(np.square(waves).sum() / bands)).astype(np.float32)


def _mix(power: Crops, draws: Draws, config: AugmentConfig) -> tuple[Array, Array]:
    """The crops' mixture in the power domain, and each one's share of the label."""
    if config.mixing == "none":
        return power[0], jnp.ones(1)
    ratio = jnp.where(draws.mix < config.mix_probability, draws.ratio, 1)
    shares = weights = jnp.stack([ratio, 1 - ratio])
    if config.mixing == "between_class":
        # Between-class learning: the label's shares are the amplitudes at equal loudness.
        loudness = power.sum(axis=(2, 3)).max(axis=1) + FLOOR
        weights = jnp.square(shares) * (loudness.min() / loudness)
        weights = weights / jnp.maximum(weights.sum(), 1e-30)
    return (weights[:, None, None, None] * power).sum(axis=0), shares


def make_example(
    tape: Float[Array, "frames cells"],
    offset: Int[Array, " source"],
    frames: Int[Array, " source"],
    start: Int[Array, " source"],
    uniform: Float[Array, " draws"],
    colour: Float[Array, "source waves"],
    *,
    config: AugmentConfig,
    window: int,
    bands: int,
) -> tuple[Float[Array, "time frequency channel"], Float[Array, " source"]]:
    """One training input in dB, and each source's share of its label.

    A source's clip lies on the tape from `offset` for `frames`, and wraps around at its ends.
    Frames are flat there: given an axis of one channel, XLA copies the whole tape in every call.
    """
    draws, steps = Draws(*uniform), jnp.arange(window)
    if config.stretch:
        middle, rate = (window - 1) / 2, (1 + config.stretch) ** _signed(draws.stretch)
        steps = jnp.round(middle + (steps - middle) * rate).astype(jnp.int32)
    crops = tape[offset[:, None] + (start[:, None] + steps[None]) % frames[:, None]]
    crops = crops.reshape(len(offset), window, bands, -1)
    if config.shift_bands:
        crops = _shift(crops, config.shift_bands * _signed(draws.shift))
    if not config.gain_db and not config.colour_db and config.mixing == "none":
        return crops[0], jnp.ones(1)
    to_natural = math.log(10) / 10
    power = jnp.maximum(jnp.exp(crops * to_natural) - FLOOR, 0)
    if config.colour_db:
        curves_db = config.colour_db * _colouring(colour, bands)
        power *= jnp.exp(curves_db * to_natural)[:, None, :, None]
    power, shares = _mix(power, draws, config)
    power *= jnp.exp(config.gain_db * _signed(draws.gain) * to_natural)
    return jnp.log(power + FLOOR) / to_natural, shares
