"""Choosing a threshold for each class."""

from collections.abc import Sequence

import numpy as np

from lscnet_jax.tasks.task import Probabilities, Truth

DEFAULT_THRESHOLD = 0.5
_LOGITS = np.linspace(-7, 7, 113)
CANDIDATES = (1 / (1 + np.exp(-_LOGITS))).round(5)
_DOUBT = 0.1  # The F1 that a step of one logit must gain, on a single example.


def _counts_at_candidates(scores: np.ndarray) -> np.ndarray:
    return len(scores) - np.searchsorted(np.sort(scores), CANDIDATES)


def _best(hits: np.ndarray, false: np.ndarray, present: int, prior: float) -> float:
    """The fewer the examples, the nearer the choice stays to `prior`."""
    if not present:
        return prior
    # Averaged over half a logit either way: another model's scores will be off by that much.
    f1 = np.convolve(
        np.pad(2 * hits / (hits + false + present), 4, "edge"), np.ones(9) / 9, "valid"
    )
    distance = np.abs(_LOGITS - np.log(prior / (1 - prior)))
    return float(CANDIDATES[np.argmax(f1 - _DOUBT * distance / np.sqrt(present))])


def best_thresholds(
    scores: Probabilities, truth: Truth, priors: Sequence[float] | None = None
) -> tuple[float, ...]:
    """For each class's F1. Without `priors`, they start from the best that all could share."""
    columns = list(zip(scores.T, truth.T, strict=True))
    hits, false = (
        np.array([_counts_at_candidates(own[said == value]) for own, said in columns])
        for value in (1, 0)
    )
    present = (truth > 0).sum(axis=0)
    if priors is None:
        shared = _best(hits.sum(axis=0), false.sum(axis=0), int(present.sum()), DEFAULT_THRESHOLD)
        priors = [shared] * len(columns)
    return tuple(map(_best, hits, false, present, priors, strict=True))
