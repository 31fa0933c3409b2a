"""Scores of how well probabilities order the clips, whatever the threshold."""

import numpy as np

from lscnet_jax.tasks.task import Probabilities, Truth


def precision_and_recall(
    scores: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Of one class with a present clip, at each distinct score from the highest down."""
    weights = (truth >= 0) * (1.0 if weights is None else weights)
    order = np.argsort(-scores, kind="stable")
    order = order[weights[order] > 0]
    is_last_of_tie = np.append(np.diff(scores[order]) != 0, True)
    hits = np.cumsum((weights * (truth > 0))[order])[is_last_of_tie]
    return hits / np.cumsum(weights[order])[is_last_of_tie], hits / hits[-1]


def average_precisions(
    probabilities: Probabilities, truth: Truth, weights: np.ndarray | None = None
) -> np.ndarray:
    """By class, and NaN for one that no clip has. `weights` says how often each clip counts."""
    found = np.full(truth.shape[1], np.nan)
    counted = truth if weights is None else truth[weights > 0]
    for label in np.flatnonzero((counted > 0).any(axis=0)):
        precision, recall = precision_and_recall(probabilities[:, label], truth[:, label], weights)
        found[label] = precision @ np.diff(recall, prepend=0)
    return found


def mean_of(values: np.ndarray) -> float | None:
    """Without the NaNs. None if nothing is left."""
    return float(kept.mean()) if len(kept := values[~np.isnan(values)]) else None


def area_under_roc(scores: np.ndarray, is_present: np.ndarray) -> float | None:
    """How often a present class outscores an absent one, with a tie as a half."""
    absent, present = np.sort(scores[~is_present]), scores[is_present]
    if not len(absent) or not len(present):
        return None
    beaten = np.searchsorted(absent, present, "left") + np.searchsorted(absent, present, "right")
    return float(beaten.mean() / 2 / len(absent))
