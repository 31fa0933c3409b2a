"""Cutting one example from the tape of frames and augmenting it, inside the compiled step."""

import functools
import math
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lscnet_jax.config import AugmentConfig, parts
from lscnet_jax.errors import ConfigError
from lscnet_jax.features.frames import FLOOR
from lscnet_jax.features.windows import AnyArray
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.levels import band_positions, decibels_of, power_of
from lscnet_jax.tasks.task import task_named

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


class Examples(NamedTuple):
    """A batch. An example has one crop, two that are mixed, or the layers of a scene."""

    clip: np.ndarray
    """(batch, crop)"""
    start: np.ndarray
    """(batch, crop): each crop's first frame."""
    truth: np.ndarray
    """(batch, crop, classes), or as in `Scene`."""
    draws: np.ndarray
    """(batch, len(Draws._fields))"""
    keep: np.ndarray
    """(batch, embedding): dropout's mask."""
    colour: np.ndarray
    """(batch, crop, COLOUR_WAVES): normal numbers for each crop's colouring."""
    seed: np.ndarray
    """(batch,): for noise, and for the user's own parts."""
    gains: np.ndarray | None = None
    noise: np.ndarray | None = None
    """Of scenes only: see `Scene`."""

    @property
    def heard_clips(self) -> np.ndarray:
        """`clip`, with the first crop's in place of a layer that is left out."""
        return (
            self.clip
            if self.gains is None
            else np.where(self.gains.any(axis=-1), self.clip, self.clip[:, :1])
        )


def margin_frames(config: AugmentConfig, window: int) -> int:
    """How far outside its window a crop can reach."""
    return math.ceil(window / 2 * config.stretch)


def _signed(draw: Array) -> Array:
    return 2 * draw - 1


def stretched_steps(draw: AnyArray, config: AugmentConfig, window: int, xp: ModuleType) -> AnyArray:
    """A crop's frames, counted from its start."""
    steps = xp.arange(window)
    if not config.stretch:
        return steps
    middle, rate = (window - 1) / 2, (1 + config.stretch) ** (2 * draw - 1)
    return xp.round(middle + (steps - middle) * rate).astype(xp.int32)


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


def _lay_over(power: Crops, gains: Array, noise: Array, draws: Draws, seed: Array) -> Array:
    """A scene's layers together, on steady noise that falls by up to 40 dB toward the top."""
    power = (gains[:, :, None, None] * power).sum(axis=0)
    heights = band_positions(power.shape[1])[None, :, None]
    # A higher band averages more bins, so its noise varies less.
    flutter = (0.8 - 0.55 * heights) * jax.random.normal(jax.random.key(seed + 2), power.shape)
    cells = jnp.exp(flutter) * 10 ** (-4 * draws.ratio * heights)
    return power + cells * (noise * power.sum(axis=(1, 2)).max() / cells.sum(axis=(1, 2)).mean())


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
    example: Examples,
    *,
    config: AugmentConfig,
    window: int,
    bands: int,
) -> tuple[Float[Array, "time frequency channel"], Float[Array, " crop"]]:
    """One training input in dB, and each crop's share of its label.

    A crop's clip lies on the tape from `offset` for `frames`, and wraps around at its ends.
    Frames are flat there: given an axis of one channel, XLA copies the whole tape in every call.
    """
    start, uniform, colour = map(jnp.asarray, (example.start, example.draws, example.colour))
    draws = Draws(*uniform)
    steps = stretched_steps(draws.stretch, config, window, jnp)
    crops = tape[offset[:, None] + (start[:, None] + steps[None]) % frames[:, None]]
    crops = crops.reshape(len(offset), window, bands, -1)
    if config.shift_bands:
        crops = _shift(crops, config.shift_bands * _signed(draws.shift))
    steady = not (config.gain_db or config.colour_db or config.lowpass_probability)
    if steady and config.mixing == "none" and example.gains is None:
        return crops[0], jnp.ones(1)
    power = power_of(crops)
    if config.colour_db:
        power *= 10 ** (config.colour_db * _colouring(colour, bands) / 10)[:, None, :, None]
    if example.gains is None:
        power, shares = _mix(power, draws, config)
    else:
        gains, noise, seed = map(jnp.asarray, (example.gains, example.noise, example.seed))
        power, shares = _lay_over(power, gains, noise, draws, seed), jnp.ones(1)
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


def make_batch(
    config: AugmentConfig,
    blueprint: Blueprint,
    task_name: str,
    tape: Array,
    offset: AnyArray,
    frames: AnyArray,
    examples: Examples,
) -> tuple[Array, Array]:
    """The augmented windows and their targets."""
    window, bands, _ = blueprint.window_shape
    make = functools.partial(make_example, tape, config=config, window=window, bands=bands)
    x, shares = jax.vmap(make)(jnp.asarray(offset), jnp.asarray(frames), examples)
    if config.function != "none":
        x = jax.vmap(functools.partial(own_augmentation, config.function))(
            jnp.asarray(examples.seed), x
        )
    return x, jnp.asarray(task_named(task_name).targets(examples.truth, shares))
