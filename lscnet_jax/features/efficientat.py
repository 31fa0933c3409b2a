"""What is particular to the spectrogram that EfficientAT was trained on.

The signal is pre-emphasised and mirrored at its ends, the Hann window is symmetric and shorter
than the FFT, and the Mel filters are Kaldi's.
"""

import math
from collections.abc import Callable
from types import ModuleType

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lscnet_jax.config.sections import EFFICIENTAT_FEATURES
from lscnet_jax.features.windows import AnyArray

_RATE_HZ, _FFT_SAMPLES, _BANDS = (
    EFFICIENTAT_FEATURES[name] for name in ("sample_rate_hz", "window_samples", "bands")
)
_WINDOW_SAMPLES = 800
_TOP_HZ = 15_000
_PRE_EMPHASIS = 0.97
_POWER_FLOOR = 1e-5
_LOG_MEAN, _LOG_SPREAD = -4.5, 5.0


def emphasised(
    samples: AnyArray, xp: ModuleType = np, maximum: Callable[..., int] = max
) -> AnyArray:
    """x[n + 1] - 0.97 x[n], which is a sample shorter, mirrored by half an FFT at each end."""
    length, margin = maximum(samples.shape[0] - 1, 1), _FFT_SAMPLES // 2
    period = maximum(2 * (length - 1), 1)
    before, after = xp.arange(-margin, 0) % period, (xp.arange(margin) + length) % period
    before, after = (xp.minimum(each, period - each) for each in (before, after))
    index = xp.concatenate([before, xp.arange(length), after])
    later, earlier = (xp.take(samples, each, 0, mode="clip") for each in (index + 1, index))
    return later - _PRE_EMPHASIS * earlier


def window() -> Float[np.ndarray, " fft_samples"]:
    margin = (_FFT_SAMPLES - _WINDOW_SAMPLES) // 2
    return np.pad(np.hanning(_WINDOW_SAMPLES), margin).astype(np.float32)


def mel_filters() -> Float[np.ndarray, "bins bands"]:
    """Straight in Mel rather than in hertz, with a peak of 1."""
    mel = np.log1p(np.fft.rfftfreq(_FFT_SAMPLES, 1 / _RATE_HZ) / 700)
    spacing = math.log1p(_TOP_HZ / 700) / (_BANDS + 1)
    distance = np.abs(mel[:, None] / spacing - np.arange(1, _BANDS + 1)[None])
    return np.maximum(1 - distance, 0).astype(np.float32)


def emphasis_by_bin() -> Float[np.ndarray, " bins"]:
    """The pre-emphasis's gain in power."""
    angles = 2 * np.pi * np.fft.rfftfreq(_FFT_SAMPLES)
    return (1 + _PRE_EMPHASIS**2 - 2 * _PRE_EMPHASIS * np.cos(angles)).astype(np.float32)


def emphasis_by_band() -> Float[np.ndarray, " bands"]:
    filters = mel_filters()
    return emphasis_by_bin()[filters.argmax(axis=0)]


def normalise(mel_power: Array) -> Array:
    """The network's input."""
    return (jnp.log(mel_power + _POWER_FLOOR) - _LOG_MEAN) / _LOG_SPREAD
