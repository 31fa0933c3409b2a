"""The task `multi`: any number of labels a clip, each under a sigmoid. Events are trained so too.

Its networks are timed: in training, logits and targets have a row for the window and then one for
each of its steps.
"""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from lscnet_jax.features.windows import AnyArray
from lscnet_jax.tasks.ranking import area_under_roc, average_precisions, mean_of
from lscnet_jax.tasks.scores import Scores, class_scores
from lscnet_jax.tasks.task import Chosen, Probabilities, Truth
from lscnet_jax.tasks.thresholds import DEFAULT_THRESHOLD, best_thresholds

PRESUMED_ABSENT = -2
"""A target in background that nobody has listened to. A confident model is believed there."""
IS_EXCLUSIVE = False
IS_TIMED = True
TITLES = {
    "mean_average_precision": "Mean average precision",
    "auc_micro": "Micro AUC",
    "macro_f1": "Macro F1",
    "accuracy": "All labels right",
}


class MultiScores(Scores):
    """Means over classes leave out those with no clips."""

    mean_average_precision: float | None
    auc_micro: float | None
    macro_f1: float | None


def targets(truth: AnyArray, shares: AnyArray) -> AnyArray:
    """The sampler has joined the layers' truth already, and a layer counts however quiet."""
    return truth[:, 0].astype("float32")


def loss(logits: AnyArray, targets: AnyArray, smoothing: float) -> AnyArray:
    """What nobody has said costs nothing. Smoothing is shared out, as under a softmax."""
    import optax  # Only training pays for this import.

    is_counted = (targets >= 0) | ((targets == PRESUMED_ABSENT) & (logits < 0))
    is_present = targets > 0
    smoothed = is_present * (1 - smoothing / 2) + ~is_present * smoothing / 2 / logits.shape[-1]
    by_row = (optax.sigmoid_binary_cross_entropy(logits, smoothed) * is_counted).sum(axis=-1)
    return by_row[:, 0] + by_row[:, 1:].mean(axis=1)


def training_hits(logits: AnyArray, targets: AnyArray) -> AnyArray:
    return (((logits[:, 0] > 0) == (targets[:, 0] > 0)) | (targets[:, 0] < 0)).all(axis=-1)


def activate(logits: AnyArray, xp: ModuleType) -> AnyArray:
    return 1 / (1 + xp.exp(-xp.maximum(logits, -80)))


in_timeline = activate


def pool(by_window: AnyArray, weights: AnyArray) -> AnyArray:
    """A class is in a clip if it is in any window, however quiet."""
    return by_window.max(axis=0)


def temper(probabilities: AnyArray, temperature: float) -> AnyArray:
    return probabilities


def fit_temperature(probabilities: Probabilities, truth: Truth) -> float:
    """Each class has a threshold instead."""
    return 1.0


def fit_thresholds(probabilities: Probabilities, truth: Truth) -> tuple[float, ...]:
    return best_thresholds(probabilities, truth)


def in_silence(classes: int) -> float:
    return 0.0


def choose(probabilities: Probabilities, threshold: float | np.ndarray | None) -> Chosen:
    return probabilities >= (DEFAULT_THRESHOLD if threshold is None else threshold)


def score(
    probabilities: Probabilities, chosen: Chosen, truth: Truth, classes: Sequence[str]
) -> MultiScores:
    is_said, precisions = truth >= 0, average_precisions(probabilities, truth)
    by_class = class_scores(chosen & is_said, truth > 0)
    for own, precision in zip(by_class, precisions.tolist(), strict=True):
        own["average_precision"] = precision if own["clips"] else None
    return MultiScores(
        accuracy=float(((chosen == (truth > 0)) | ~is_said).all(axis=1).mean()),
        clips=len(truth),
        mean_average_precision=mean_of(precisions),
        auc_micro=area_under_roc(probabilities[is_said], truth[is_said] > 0),
        macro_f1=mean_of(np.array([each["f1"] for each in by_class if each["clips"]])),
        per_class=dict(zip(classes, by_class, strict=True)),
    )
