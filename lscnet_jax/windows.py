"""How a clip of any length meets a network with a fixed window.

Functions with an `xp` argument run on NumPy for training and scoring, and on `jax.numpy` with
symbolic lengths for export.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

SILENCE_DB = -90.0
"""A window with no louder frame holds digital silence, or dither at most."""
_HISS_DB = -72.0
_STEADY = 1.5  # The peak over the mean amplitude.
_SHORT_CLIP_WINDOWS = 10
_SHORT_CLIP_SECONDS = 10
_LEAST_EXPOSURE_S = 0.6
_BACKGROUND_NAMES = ("background", "_background_", "_background_noise_", "background_noise")


def hop_frames(window: int) -> int:
    return max(window // 2, 1)


def window_count(frames: Any, window: int, maximum: Any = max) -> Any:
    return (maximum(frames - window, 0) + hop_frames(window) - 1) // hop_frames(window) + 1


def window_index(frames: Any, window: int, xp: Any = np, maximum: Any = max) -> Any:
    """Frame numbers, (windows, window), of half-overlapping windows that cover a clip.

    The last window ends with the clip. A clip shorter than a window is repeated to fill it.
    """
    starts = xp.arange(window_count(frames, window, maximum)) * hop_frames(window)
    starts = xp.minimum(starts, maximum(frames - window, 0))
    return (starts[:, None] + xp.arange(window)[None]) % frames


class Levels(NamedTuple):
    """How loud each of a clip's windows is, as amplitudes relative to full scale."""

    peak: Any
    first_half: Any
    second_half: Any
    """Means over the halves, which a window shares with its two neighbours."""
    body: Any
    """The mean of the square roots, squared: a mean that follows duration more than strength."""


def levels_of(level_db: Any) -> Levels:
    """From each window's frames, (windows, window)."""
    amplitude, half = amplitude_of(level_db), hop_frames(level_db.shape[1])
    halves = (amplitude[:, :half], amplitude[:, -half:])
    first, second = (each.mean(axis=1) for each in halves)
    return Levels(amplitude.max(axis=1), first, second, (amplitude**0.5).mean(axis=1) ** 2)


def _without_knocks(levels: Levels, window_s: float, xp: Any) -> Any:
    """A long clip's peaks, with those that are too slight to be its subject cut down.

    A window's exposure is what it adds to the clip's mean root of amplitude, in seconds of that
    mean. At 20 dB above the rest, a knock of 0.1 s has about 0.3 s, and a call of 1 s has 2.2 s.
    """
    roots = levels.body**0.5
    exposure_s = (roots / roots.mean() - 1) * window_s
    is_slight = xp.clip(2 - exposure_s / _LEAST_EXPOSURE_S, 0, 1)
    count = xp.ones_like(roots).sum()
    length = xp.minimum(count / _SHORT_CLIP_WINDOWS, count * window_s / 2 / _SHORT_CLIP_SECONDS)
    is_long = xp.clip(2 * (length - 1), 0, 1)
    return levels.peak - is_long * is_slight * xp.maximum(levels.peak - levels.peak.mean(), 0)


def salience(levels: Levels, window_s: float, xp: Any = np) -> Any:
    """Weights, summing to 1, for the windows of a clip. No gain changes them.

    In a short clip they follow the peaks. The longer the clip, the more of its steady floor is
    taken away first, so that one brief call is not outvoted by minutes of quiet.
    """
    amplitude = _without_knocks(levels, window_s, xp)
    floor_kept = xp.minimum(_SHORT_CLIP_WINDOWS / xp.ones_like(amplitude).sum(), 1) ** 2
    floor = xp.minimum(amplitude, 1.4 * levels.peak.mean())
    weights = amplitude - floor + floor_kept * floor
    return weights / weights.sum()


def amplitude_of(level_db: Any) -> Any:
    return 10 ** (level_db / 20)


def background_index(classes: Sequence[str]) -> int | None:
    """The class that means "none of the others", if there is one."""
    return next((i for i, name in enumerate(classes) if name.lower() in _BACKGROUND_NAMES), None)


class Pooling(NamedTuple):
    """How one model's windows make a clip's result."""

    window_s: float
    background: int | None
    ignores_gain: bool

    def is_silent(self, levels: Levels) -> Any:
        """For each window. To a model that ignores gain, a recorder's own hiss would be rain."""
        if not self.ignores_gain:
            return levels.peak < amplitude_of(SILENCE_DB)
        is_steady = levels.peak < _STEADY * (levels.first_half + levels.second_half) / 2
        return levels.peak < amplitude_of(SILENCE_DB + (_HISS_DB - SILENCE_DB) * is_steady)

    def weights(self, probabilities: Any, levels: Levels, xp: Any = np) -> Any:
        """Each window's say in its clip's result. Windows heard as background have little."""
        if self.background is not None:
            foreground = 1.05 - probabilities[:, self.background]
            levels = Levels(*(each * foreground for each in levels))
        return salience(levels, self.window_s, xp)

    def pool(self, probabilities: Any, levels: Levels, xp: Any = np) -> Any:
        """A clip's probabilities from its windows'. A silent clip's are all equal."""
        pooled = (self.weights(probabilities, levels, xp)[:, None] * probabilities).sum(axis=0)
        heard = xp.where(self.is_silent(levels), 0.0, 1.0).sum()
        return xp.where(heard > 0, pooled, 1 / probabilities.shape[1])


def temper(probabilities: Any, temperature: float) -> Any:
    """Probabilities raised to 1 / `temperature` and normalised: their order is unchanged."""
    sharpened = (probabilities / probabilities.max(axis=-1, keepdims=True)) ** (1 / temperature)
    return sharpened / sharpened.sum(axis=-1, keepdims=True)
