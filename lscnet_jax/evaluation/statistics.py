"""Spreads and intervals."""

from collections.abc import Callable, Sequence

import numpy as np


def spread(values: Sequence[float]) -> float | None:
    """The sample standard deviation, or None of a single value."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def paired_interval(gaps: np.ndarray, recordings: Sequence[Sequence[int]]) -> tuple[float, float]:
    """A 95% bootstrap interval for the mean of `gaps`, of shape (seeds, clips).

    It resamples whole recordings, each given as its clips' indices, since clips cut from one
    recording rise and fall together. It resamples the seeds too.
    """
    rng = np.random.default_rng(0)
    sums = np.stack([gaps[:, clips].sum(axis=1) for clips in recordings], axis=1)
    sizes = np.array([len(clips) for clips in recordings])
    means = []
    for _ in range(2000):
        drawn = rng.integers(len(sizes), size=len(sizes))
        seeds = rng.integers(len(gaps), size=len(gaps))
        means.append(sums[seeds].mean(axis=0)[drawn].sum() / sizes[drawn].sum())
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def resampled_interval(
    gaps_of: Callable[[np.ndarray], np.ndarray], recordings: Sequence[Sequence[int]]
) -> tuple[float, float]:
    """Likewise for a score that is no mean over clips, and so with fewer draws.

    `gaps_of` gives the gap for each seed, from how often each clip was drawn.
    """
    rng, recording_of, means = (
        np.random.default_rng(0),
        np.zeros(sum(map(len, recordings)), int),
        [],
    )
    for number, clips in enumerate(recordings):
        recording_of[clips] = number
    for _ in range(300):
        counts = np.bincount(
            rng.integers(len(recordings), size=len(recordings)), minlength=len(recordings)
        )
        gaps = gaps_of(counts[recording_of])
        means.append(rng.choice(gaps, len(gaps)).mean())
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
