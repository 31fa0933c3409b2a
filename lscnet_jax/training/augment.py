"""Cutting one example from the tape of frames and augmenting it, inside the compiled step."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lscnet_jax.config import AugmentConfig, Config
from lscnet_jax.features.frames import FLOOR
from lscnet_jax.features.frontend import features_of

Crops = Float[Array, "source time frequency channel"]


class Draws(NamedTuple):
    """One example's random numbers, uniform from 0 to 1."""

    gain: Array
    tilt: Array
    stretch: Array
    shift: Array
    mix: Array
    ratio: Array
    time_width: Array
    time_place: Array
    band_width: Array
    band_place: Array


def _context(config: Config) -> int:
    """Frames at each end of a crop that separating it again uses up."""
    return config.features.harmonic_length // 2 if config.augment.separate_after_mixing else 0


def margin_frames(config: Config, window: int) -> int:
    """How far outside its window a crop can reach."""
    reach = window / 2 + _context(config)
    return _context(config) + math.ceil(reach * config.augment.stretch)


def _signed(draw: Array) -> Array:
    return 2 * draw - 1


def _shift(crops: Crops, bands: Array) -> Crops:
    """Move along frequency by a fractional number of bands; the edge bands fill the gap."""
    top = crops.shape[2] - 1
    position = jnp.clip(jnp.arange(top + 1) - bands, 0, top)
    below = position.astype(jnp.int32)
    fraction = (position - below)[None, None, :, None]
    return crops[:, :, below] * (1 - fraction) + crops[:, :, jnp.minimum(below + 1, top)] * fraction


def _mix(power: Crops, draws: Draws, config: AugmentConfig) -> tuple[Array, Array]:
    """The crops' mixture in the power domain, and each one's share of the label."""
    if config.mixing == "none":
        return power[0], jnp.ones(1)
    ratio = jnp.where(draws.mix < config.mix_probability, draws.ratio, 1)
    shares = weights = jnp.stack([ratio, 1 - ratio])
    if config.mixing == "between_class":
        # Tokozume et al. (2018): the label's shares are the amplitudes at equal loudness.
        loudness = power.sum(axis=(2, 3)).max(axis=1) + FLOOR
        weights = jnp.square(shares) * (loudness.min() / loudness)
        weights = weights / jnp.maximum(weights.sum(), 1e-30)
    return (weights[:, None, None, None] * power).sum(axis=0), shares


def _band(size: int, most: int, width: Array, place: Array) -> Array:
    width = jnp.floor(width * (min(most, size) + 1))
    position = jnp.arange(size) - jnp.floor(place * (size - width + 1))
    return (position >= 0) & (position < width)


def make_example(
    tape: Float[Array, "frames frequency channel"],
    offset: Int[Array, " source"],
    frames: Int[Array, " source"],
    start: Int[Array, " source"],
    uniform: Float[Array, " draws"],
    *,
    fill: Float[Array, " channel"],
    config: Config,
    window: int,
) -> tuple[Float[Array, "time frequency channel"], Float[Array, " source"]]:
    """One training input in dB, and each source's share of its label.

    A source's clip lies on the tape from `offset` for `frames`, and wraps around at its ends.
    """
    augment, draws = config.augment, Draws(*uniform)
    steps = jnp.arange(-_context(config), window + _context(config))
    if augment.stretch:
        middle, rate = (window - 1) / 2, (1 + augment.stretch) ** _signed(draws.stretch)
        steps = jnp.round(middle + (steps - middle) * rate).astype(jnp.int32)
    crops = tape[offset[:, None] + (start[:, None] + steps[None]) % frames[:, None]]
    if augment.shift_bands:
        crops = _shift(crops, augment.shift_bands * _signed(draws.shift))

    x, shares = crops[0], jnp.ones(1)
    if augment.gain_db or augment.tilt_db or augment.mixing != "none" or _context(config):
        to_natural = math.log(10) / 10
        power, shares = _mix(jnp.maximum(jnp.exp(crops * to_natural) - FLOOR, 0), draws, augment)
        slope = augment.tilt_db * _signed(draws.tilt) * jnp.linspace(-1, 1, power.shape[1])
        power *= jnp.exp((augment.gain_db * _signed(draws.gain) + slope) * to_natural)[
            None, :, None
        ]
        x = jnp.log(power + FLOOR) / to_natural
        if augment.separate_after_mixing:
            mel = power[..., config.features.inputs.index("mel")]
            mel = mel if config.features.spectrum == "power" else jnp.sqrt(mel)
            x = features_of({"mel": mel}, config.features)

    times = _band(window, augment.time_mask_frames, draws.time_width, draws.time_place)
    bands = _band(x.shape[1], augment.frequency_mask_bands, draws.band_width, draws.band_place)
    return jnp.where((times[:, None] | bands[None])[..., None], fill[None, None], x), shares
