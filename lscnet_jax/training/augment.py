"""Cutting one example from the tape of frames and augmenting it, inside the compiled step."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lscnet_jax.config import AugmentConfig, parts
from lscnet_jax.errors import ConfigError
from lscnet_jax.features.frames import FLOOR
from lscnet_jax.models.levels import band_positions, decibels_of, power_of

Crops = Float[Array, "crop time frequency channel"]
COLOUR_WAVES = 8
_MOST_UNEVEN_DB = 40  # Between two crops that are mixed.
_LOWEST_CUT = 0.55  # As a share of the bands: 3 kHz by default.


class Draws(NamedTuple):
    """One example's random numbers, uniform from 0 to 1."""

    gain: Array
    stretch: Array
    shift: Array
    mix: Array
    ratio: Array
    lowpass: Array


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


def _colouring(normal: Float[Array, "crop waves"], bands: int) -> Float[Array, "crop bands"]:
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
    loudness = power.sum(axis=(2, 3)).max(axis=1) + FLOOR
    # A silent partner would take a share of the label, or pull the sound down to its own level.
    comparable = loudness.min() > loudness.max() * 10 ** (-_MOST_UNEVEN_DB / 10)
    ratio = jnp.where(comparable & (draws.mix < config.mix_probability), draws.ratio, 1)
    shares = weights = jnp.stack([ratio, 1 - ratio])
    if config.mixing == "between_class":
        # Between-class learning: the label's shares are the amplitudes at equal loudness.
        weights = jnp.square(shares) * (loudness.min() / loudness)
        weights = weights / jnp.maximum(weights.sum(), 1e-30)
    return (weights[:, None, None, None] * power).sum(axis=0), shares


def _lowpass(power: Array, draw: Array, probability: float) -> Array:
    """Empty a random top band, as a recorder with a lower rate does.

    A sound that lies mostly in that band is left whole: its label would not hold without it.
    """
    cut = _LOWEST_CUT + (1 - _LOWEST_CUT) * draw / probability  # Past 1 for the other draws.
    kept = power * (band_positions(power.shape[1]) < cut)[None, :, None]
    return jnp.where(kept.sum() > 0.2 * power.sum(), kept, power)


def make_example(
    tape: Float[Array, "frames cells"],
    offset: Int[Array, " crop"],
    frames: Int[Array, " crop"],
    start: Int[Array, " crop"],
    uniform: Float[Array, " draws"],
    colour: Float[Array, "crop waves"],
    *,
    config: AugmentConfig,
    window: int,
    bands: int,
) -> tuple[Float[Array, "time frequency channel"], Float[Array, " crop"]]:
    """One training input in dB, and each crop's share of its label.

    A crop's clip lies on the tape from `offset` for `frames`, and wraps around at its ends.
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
    steady = not (config.gain_db or config.colour_db or config.lowpass_probability)
    if steady and config.mixing == "none":
        return crops[0], jnp.ones(1)
    power = power_of(crops)
    if config.colour_db:
        power *= 10 ** (config.colour_db * _colouring(colour, bands) / 10)[:, None, :, None]
    power, shares = _mix(power, draws, config)
    if config.lowpass_probability:
        power = _lowpass(power, draws.lowpass, config.lowpass_probability)
    return decibels_of(power * 10 ** (config.gain_db * _signed(draws.gain) / 10)), shares


def own_augmentation(name: str, seed: Array, x: Float[Array, "time frequency channel"]) -> Array:
    """The user's function of a random key and one example."""
    given = f"(time, frequency, channel) = {x.shape}"
    with parts.running(f"{name}, given {given},"):
        changed = parts.find(name)(jax.random.key(seed), x)
    if (shape := getattr(changed, "shape", type(changed).__name__)) != x.shape:
        raise ConfigError(f"{name} must return an array of the shape {given}, not {shape}.")
    return jnp.asarray(changed, x.dtype)
