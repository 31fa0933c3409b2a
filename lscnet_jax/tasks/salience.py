"""How much each of a clip's windows has to say about it, from their levels alone."""

from types import ModuleType

import numpy as np

from lscnet_jax.features.windows import AnyArray, Levels

_SHORT_CLIP_WINDOWS = 10
_SHORT_CLIP_SECONDS = 10
_LEAST_EXPOSURE_S = 0.6


def _without_knocks(levels: Levels, window_s: float, xp: ModuleType) -> AnyArray:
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


def salience(levels: Levels, window_s: float, xp: ModuleType = np) -> AnyArray:
    """Weights, summing to 1, for the windows of a clip. No gain changes them.

    In a short clip they follow the peaks. The longer the clip, the more of its steady floor is
    taken away first, so that one brief call is not outvoted by minutes of quiet.
    """
    amplitude = _without_knocks(levels, window_s, xp)
    floor_kept = xp.minimum(_SHORT_CLIP_WINDOWS / xp.ones_like(amplitude).sum(), 1) ** 2
    floor = xp.minimum(amplitude, 1.4 * levels.peak.mean())
    weights = amplitude - floor + floor_kept * floor
    return weights / weights.sum()
