"""The task `single`: one label a clip, under a softmax."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from lscnet_jax.features.windows import AnyArray
from lscnet_jax.tasks.scores import Scores, class_scores
from lscnet_jax.tasks.task import Chosen, Probabilities, Truth

IS_EXCLUSIVE = True
IS_TIMED = False
TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "majority_baseline": "Majority baseline",
}


class SingleScores(Scores):
    """Means over classes leave out those with no clips."""

    balanced_accuracy: float
    macro_f1: float
    majority_baseline: float
    calibration_error: float


def targets(truth: AnyArray, shares: AnyArray) -> AnyArray:
    return (shares[..., None] * truth).sum(axis=1)


def loss(logits: AnyArray, targets: AnyArray, smoothing: float) -> AnyArray:
    import optax  # Only training pays for this import.

    return optax.softmax_cross_entropy(logits, optax.smooth_labels(targets, smoothing))


def training_hits(logits: AnyArray, targets: AnyArray) -> AnyArray:
    return logits.argmax(axis=1) == targets.argmax(axis=1)


def activate(logits: AnyArray, xp: ModuleType) -> AnyArray:
    odds = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


in_timeline = activate


def pool(by_window: AnyArray, weights: AnyArray) -> AnyArray:
    return (weights[:, None] * by_window).sum(axis=0)


def temper(probabilities: AnyArray, temperature: float) -> AnyArray:
    """Probabilities raised to 1 / `temperature` and normalised: their order is unchanged."""
    sharpened = (probabilities / probabilities.max(axis=-1, keepdims=True)) ** (1 / temperature)
    return sharpened / sharpened.sum(axis=-1, keepdims=True)


def fit_temperature(probabilities: Probabilities, truth: Truth) -> float:
    """The temperature, from 0.1 to 10, with the least cross-entropy. 1 where there are no clips.

    As in Platt scaling, targets stop short of certainty by 1 / (clips + 2), so that a few
    flawless predictions do not make a model infinitely sure.
    """
    if not len(truth):
        return 1.0
    logs = np.log(np.maximum(probabilities, 1e-12, dtype=np.float64))
    is_right, doubt = truth > 0, 1 / (len(truth) + 2)
    rival = np.where(is_right, -np.inf, logs).max(axis=1)
    target = ((1 - doubt) * logs[is_right] + doubt * rival).sum()
    floored, low, high = np.exp(logs), 0.1, 10.0
    for _ in range(30):  # The loss is convex in 1 / temperature: bisect on its slope.
        middle = (low * high) ** 0.5
        too_sure = (temper(floored, middle) * logs).sum() > target
        low, high = (middle, high) if too_sure else (low, middle)
    return float(low)


def fit_thresholds(probabilities: Probabilities, truth: Truth) -> None:
    """A clip has its most probable class, however improbable."""


def in_silence(classes: int) -> float:
    return 1 / classes


def choose(probabilities: Probabilities, threshold: float | np.ndarray | None) -> Chosen:
    is_best = np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
    return is_best if threshold is None else is_best & (probabilities >= threshold)


def calibration_error(probabilities: Probabilities, truth: Truth) -> float:
    """Expected calibration error over ten equal bins of confidence."""
    confidence = probabilities.max(axis=1)
    gaps = (probabilities.argmax(axis=1) == truth.argmax(axis=1)) - confidence
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(truth))


def score(
    probabilities: Probabilities, chosen: Chosen, truth: Truth, classes: Sequence[str]
) -> SingleScores:
    by_class = class_scores(chosen, truth > 0)
    tested = [each for each in by_class if each["clips"]]
    return SingleScores(
        accuracy=float((chosen & (truth > 0)).sum() / len(truth)),
        clips=len(truth),
        balanced_accuracy=float(np.mean([each["recall"] for each in tested])),
        macro_f1=float(np.mean([each["f1"] for each in tested])),
        majority_baseline=max(each["clips"] for each in tested) / len(truth),
        per_class=dict(zip(classes, by_class, strict=True)),
        calibration_error=calibration_error(probabilities, truth),
    )
