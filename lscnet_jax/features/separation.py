"""Harmonic, percussive and residual parts of a spectrogram (Eqs. 2-7 and 9-15)."""

import functools
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from lscnet_jax.config import FeatureConfig
from lscnet_jax.errors import DataError
from lscnet_jax.features.median import running_median

Spectrogram = Float[Array, "... time frequency"]


class Parts(NamedTuple):
    harmonic: Array
    percussive: Array
    residual: Array


def mirrored(size: int, margin: int, xp: ModuleType = jnp) -> Array:
    """Indices that extend an axis by `margin` at each end, as SciPy's `reflect` mode does."""
    index = (xp.arange(size + 2 * margin) - margin) % (2 * size)
    return xp.minimum(index, 2 * size - 1 - index)


def medians(padded: Spectrogram, config: FeatureConfig) -> tuple[Spectrogram, Spectrogram]:
    """H and P (Eqs. 2-3) of magnitudes that are already extended in time for H's filter."""
    # Non-negative floats order as their bits do, and integer minima need no NaN handling.
    bits = jax.lax.bitcast_convert_type(padded, jnp.int32)
    margins = [(0, 0)] * (bits.ndim - 1) + [(config.percussive_length // 2,) * 2]
    widened = jnp.pad(without_margin(bits, config), margins, mode="symmetric")
    harmonic = running_median(bits, config.harmonic_length, axis=-2)
    percussive = running_median(widened, config.percussive_length, axis=-1)
    as_float = functools.partial(jax.lax.bitcast_convert_type, new_dtype=jnp.float32)
    return as_float(harmonic), as_float(percussive)


def without_margin(padded: Array, config: FeatureConfig) -> Array:
    margin = config.harmonic_length // 2
    return jax.lax.slice_in_dim(padded, margin, padded.shape[-2] - margin, axis=-2)


def soft_parts(
    spectrogram: Array, harmonic: Array, percussive: Array, config: FeatureConfig, residual: bool
) -> Parts:
    """S X^p / (H^p + P^p + R^p) for X in H, P and R = |S| - (H + P), or with no R at all."""
    estimates = [harmonic, percussive]
    if residual:
        rest = jnp.abs(spectrogram) - (harmonic + percussive)
        estimates.append(jnp.maximum(rest, 0) if config.negative_residual == "zero" else abs(rest))
    # Dividing by the largest first keeps the powers within float32. Silence gets equal masks.
    largest = functools.reduce(jnp.maximum, estimates)
    audible = largest > 0
    power = int(config.power) if config.power.is_integer() else config.power
    shares = [jnp.where(audible, x / jnp.where(audible, largest, 1), 1) ** power for x in estimates]
    unit = spectrogram / sum(shares)
    parts = [unit * share for share in shares]
    return Parts(*parts) if residual else Parts(parts[0], parts[1], jnp.zeros_like(unit))


# Compiled apart: in one program, XLA would find both medians afresh for each of the three parts.
@functools.partial(jax.jit, static_argnames="config")
def _medians_of(spectrogram: Array, config: FeatureConfig) -> tuple[Array, Array]:
    margins = [(0, 0)] * (spectrogram.ndim - 2) + [(config.harmonic_length // 2,) * 2, (0, 0)]
    return medians(jnp.pad(jnp.abs(spectrogram).astype(jnp.float32), margins, "symmetric"), config)


_soft_parts = jax.jit(soft_parts, static_argnames=("config", "residual"))


def separate(
    spectrogram: ArrayLike,
    *,
    harmonic_length: int = FeatureConfig.harmonic_length,
    percussive_length: int = FeatureConfig.percussive_length,
    power: float = FeatureConfig.power,
    residual: bool = True,
    negative_residual: str = FeatureConfig.negative_residual,
) -> Parts:
    """Split a spectrogram of shape (..., time, frequency) into parts that sum to it.

    H is the median of |S| along time and P along frequency. With `residual`, R = |S| - (H + P)
    and each part is S X^p / (H^p + P^p + |R|^p), Eqs. 9-15. Without, the residual is zero and
    the other two are Eqs. 4-7, as `librosa.decompose.hpss` gives them. S may be complex.

    >>> parts = separate(jnp.ones((20, 8)), harmonic_length=5, percussive_length=3)
    >>> bool(jnp.allclose(parts.harmonic + parts.percussive + parts.residual, 1))
    True
    """
    config = FeatureConfig(
        harmonic_length=harmonic_length,
        percussive_length=percussive_length,
        power=power,
        negative_residual=negative_residual,
    )
    spectrogram = jnp.asarray(spectrogram)
    if spectrogram.ndim < 2 or not spectrogram.size:
        raise DataError(f"A spectrogram has shape (..., time, frequency), not {spectrogram.shape}.")
    return _soft_parts(spectrogram, *_medians_of(spectrogram, config), config, residual)
