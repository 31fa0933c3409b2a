"""Scores from per-clip predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from lscnet_jax.windows import background_index, temper

Labels = Int[np.ndarray, " clips"]
Probabilities = Float[np.ndarray, "clips classes"]


def is_silent(probabilities: Probabilities) -> Bool[np.ndarray, " clips"]:
    return probabilities.max(axis=1) == probabilities.min(axis=1)


def predicted(probabilities: Probabilities, classes: Sequence[str]) -> Labels:
    """The most probable class. Silence, where all are equal, is background, or -1 for none."""
    silent = is_silent(probabilities)
    names = [name.lower() for name in classes]
    quiet = names.index("silence") if "silence" in names else background_index(classes)
    return np.where(silent, -1 if quiet is None else quiet, probabilities.argmax(axis=1))


def score(labels: Labels, guesses: Labels, classes: Sequence[str]) -> dict[str, Any]:
    """Accuracy and per-class scores. Means over classes leave out those with no test clips."""
    count = len(classes)
    support = np.bincount(labels, minlength=count)
    chosen = np.bincount(guesses[guesses >= 0], minlength=count)
    hits = np.bincount(labels[labels == guesses], minlength=count)
    recall, precision = hits / np.maximum(support, 1), hits / np.maximum(chosen, 1)
    f1 = 2 * hits / np.maximum(support + chosen, 1)
    return {
        "accuracy": float(hits.sum() / len(labels)),
        "clips": len(labels),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "macro_f1": float(f1[support > 0].mean()),
        "majority_baseline": float(support.max() / len(labels)),
        "per_class": {
            name: {"precision": precision[i], "recall": recall[i], "f1": f1[i], "clips": int(n)}
            for i, (name, n) in enumerate(zip(classes, support, strict=True))
        },
    }


def confusion(labels: Labels, guesses: Labels, classes: int) -> Int[np.ndarray, "true guessed"]:
    cells = (labels * classes + guesses)[guesses >= 0]
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def spread(values: Sequence[float]) -> float | None:
    """The sample standard deviation, or None of a single value."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def fit_temperature(probabilities: Probabilities, labels: Labels) -> float:
    """The temperature, from 0.1 to 10, with the least cross-entropy. 1 where there are no clips.

    As in Platt scaling, targets stop short of certainty by 1 / (clips + 2), so that a few
    flawless predictions do not make a model infinitely sure.
    """
    if not len(labels):
        return 1.0
    logs = np.log(np.maximum(probabilities, 1e-12, dtype=np.float64))
    rows, doubt = np.arange(len(labels)), 1 / (len(labels) + 2)
    rival = np.where(np.arange(logs.shape[1]) == labels[:, None], -np.inf, logs).max(axis=1)
    target = ((1 - doubt) * logs[rows, labels] + doubt * rival).sum()
    floored, low, high = np.exp(logs), 0.1, 10.0
    for _ in range(30):  # The loss is convex in 1 / temperature: bisect on its slope.
        middle = (low * high) ** 0.5
        too_sure = (temper(floored, middle) * logs).sum() > target
        low, high = (middle, high) if too_sure else (low, middle)
    return float(low)


def calibration_error(probabilities: Probabilities, labels: Labels) -> float:
    """Expected calibration error over ten equal bins of confidence."""
    confidence = probabilities.max(axis=1)
    gaps = (probabilities.argmax(axis=1) == labels) - confidence
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(labels))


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
