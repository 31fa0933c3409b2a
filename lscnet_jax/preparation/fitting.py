"""Choosing the front end from the data's sounds. What the user has set stands."""

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from lscnet_jax.config import FeatureConfig
from lscnet_jax.datasets.clips import Dataset, is_background
from lscnet_jax.preparation.sounds import Sound

CHOSEN = ("sample_rate_hz", "low_hz", "window_samples", "hop_samples")
_RATES_HZ = (32_000, 44_100, 48_000, 96_000, 192_000, 256_000, 384_000, 500_000, 768_000)
_HIGH_HZ, _UNHEARD_HZ, _LOW_HZ, _LOW_RATE_HZ = 6500, 9000, 250, 2000
_CLEAR_BELOW_HZ = 1500
_BRIEF_S = 0.12


def _quantile(sounds: Sequence[Sound], field: str, share: float) -> float:
    return float(np.quantile([getattr(sound, field) for sound in sounds], share))


def _by_class(sounds: Sequence[Sound]) -> list[list[Sound]]:
    """The classes of which enough was measured to go by."""
    groups = ([each for each in sounds if each.label == name] for name in {s.label for s in sounds})
    return [own for own in groups if len(own) > 2]


def _rate_hz(sounds: Sequence[Sound], default_hz: int, is_for_detection: bool) -> int:
    """Clips are told apart by any part of them, but a call must be heard whole to be found."""
    unheard = [own for own in _by_class(sounds) if _quantile(own, "middle_hz", 0.5) > _UNHEARD_HZ]
    is_high = _quantile(sounds, "middle_hz", 0.9 if is_for_detection else 0.6) > _HIGH_HZ
    top_hz = max(_quantile(own, "high_hz", 0.95) for own in (sounds, *unheard))
    if top_hz < _LOW_HZ:
        return _LOW_RATE_HZ
    if not (is_high or unheard):
        return default_hz
    wanted_hz = next((rate for rate in _RATES_HZ if rate >= 2.5 * top_hz), _RATES_HZ[-1])
    return max(min(wanted_hz, max(sound.rate_hz for sound in sounds)), default_hz)


def _low_hz(sounds: Sequence[Sound], top_hz: float) -> float:
    """Wind and traffic lie below the calls of birds, bats and insects."""
    if (usual_hz := _quantile(sounds, "middle_hz", 0.25)) <= _CLEAR_BELOW_HZ:
        return 0.0
    by_class_hz = (_quantile(own, "middle_hz", 0.5) for own in _by_class(sounds))
    return round(min(usual_hz, top_hz, *by_class_hz) / 4, -2)


def _hop_s(sounds: Sequence[Sound], task: str, are_calls: bool, default_s: float) -> float:
    """Among calls, the brief ones decide. A chorus around them makes many seem long."""
    if (seconds := _quantile(sounds, "seconds", 0.25 if are_calls else 0.5)) >= _BRIEF_S:
        return default_s
    frames_a_sound = 7 if task == "events" else 5
    return min(max(seconds / frames_a_sound, 0.001), default_s / 2)


def _window_samples(rate_hz: int, low_hz: float, hop_samples: int, bands: int) -> int:
    """A power of two that overlaps its neighbours, and leaves no Mel band without a bin."""
    narrowest_hz = (1000 + low_hz) * (
        ((1000 + rate_hz / 2) / (1000 + low_hz)) ** (1 / (bands + 1)) - 1
    )
    return 2 ** math.ceil(math.log2(max(1.3 * hop_samples, rate_hz / narrowest_hz, 2 * bands)))


def fit_features(
    dataset: Dataset,
    measure: Callable[[], Sequence[Sound]],
    features: FeatureConfig,
    given: Collection[str],
) -> FeatureConfig:
    """Official releases keep the defaults, so that their scores compare."""
    fixed = {name: getattr(features, name) for name in CHOSEN if f"features.{name}" in given}
    is_free = "features.high_hz" not in given and len(fixed) < len(CHOSEN)
    if (
        not is_free
        or dataset.origin.official_clips
        or dataset.origin.synthetic
        or not (sounds := measure())
    ):
        return features
    is_for_detection = dataset.task != "single" or any(map(is_background, dataset.classes))
    rate_hz = fixed.get("sample_rate_hz") or _rate_hz(
        sounds, features.sample_rate_hz, is_for_detection
    )
    low_hz = fixed.get("low_hz", _low_hz(sounds, rate_hz / 2) if is_for_detection else 0.0)
    hop_s = _hop_s(sounds, dataset.task, low_hz > 0, features.frame_seconds)
    if (rate_hz, low_hz, hop_s) == (
        features.sample_rate_hz,
        features.low_hz,
        features.frame_seconds,
    ):
        return features
    hop = fixed.get("hop_samples") or min(max(round(hop_s * rate_hz / 32), 1) * 32, 16384)
    window = fixed.get("window_samples") or _window_samples(rate_hz, low_hz, hop, features.bands)
    return dataclasses.replace(
        features,
        sample_rate_hz=rate_hz,
        low_hz=low_hz,
        window_samples=window,
        hop_samples=min(hop, window),
    )
