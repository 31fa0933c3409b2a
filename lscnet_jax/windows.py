"""How a clip of any length meets a network with a fixed window.

Functions with an `xp` argument run on NumPy for training and scoring, and on `jax.numpy` with
symbolic lengths for export.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

SILENCE_DB = -90.0
"""A window with no louder frame holds digital silence, or dither at most."""
_SHORT_CLIP_WINDOWS = 10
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


def salience(amplitude: Any, xp: Any = np) -> Any:
    """Weights, summing to 1, for the windows of a clip.

    In a short clip they follow amplitude. The longer the clip, the more of its steady floor is
    taken away first, so that one brief call is not outvoted by minutes of quiet.
    """
    floor_kept = xp.minimum(_SHORT_CLIP_WINDOWS / xp.ones_like(amplitude).sum(), 1) ** 2
    floor = xp.minimum(amplitude, 1.4 * amplitude.mean())
    weights = amplitude - floor + floor_kept * floor
    return weights / weights.sum()


def amplitude_of(level_db: Any) -> Any:
    return 10 ** (level_db / 20)


def background_index(classes: Sequence[str]) -> int | None:
    """The class that means "none of the others", if there is one."""
    return next((i for i, name in enumerate(classes) if name.lower() in _BACKGROUND_NAMES), None)


def pooling_weights(probabilities: Any, peak_db: Any, background: int | None, xp: Any = np) -> Any:
    """Each window's say in its clip's result. Windows heard as background have little."""
    amplitude = amplitude_of(peak_db)
    if background is not None:
        amplitude = amplitude * (1.05 - probabilities[:, background])
    return salience(amplitude, xp)


def pool(probabilities: Any, peak_db: Any, background: int | None, xp: Any = np) -> Any:
    """A clip's probabilities from its windows'. A silent clip's are all equal."""
    weights = pooling_weights(probabilities, peak_db, background, xp)
    pooled = (weights[:, None] * probabilities).sum(axis=0)
    return xp.where(peak_db.max() < SILENCE_DB, 1 / probabilities.shape[1], pooled)


def temper(probabilities: Any, temperature: float) -> Any:
    """Probabilities raised to 1 / `temperature` and normalised: their order is unchanged."""
    sharpened = (probabilities / probabilities.max(axis=-1, keepdims=True)) ** (1 / temperature)
    return sharpened / sharpened.sum(axis=-1, keepdims=True)
