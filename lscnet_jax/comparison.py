"""Setting one variant's predictions, over seeds, against another's on the same clips."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lscnet_jax import metrics
from lscnet_jax.datasets.folds import linked
from lscnet_jax.results import Predictions

Seeds = Sequence[Predictions]


def accuracy_of(seeds: Seeds) -> dict[str, Any]:
    by_seed = [each.accuracy() for each in seeds]
    by_fold = np.mean([list(each.fold_accuracies().values()) for each in seeds], axis=0)
    return {
        "accuracy": float(np.mean(by_seed)),
        "seed_accuracies": by_seed,
        "std_over_seeds": metrics.spread(by_seed),
        "std_over_folds": metrics.spread(by_fold),
    }


def difference(seeds: Seeds, baseline: Seeds) -> dict[str, Any]:
    """The gain in accuracy, with a 95% interval that resamples source recordings and seeds."""
    first = seeds[0]
    ours, theirs = (np.array([each.hits for each in side], float) for side in (seeds, baseline))
    gaps = (ours - theirs) * first.weights()
    recordings = linked([first.catalog.entries[clip].ties for clip in first.clips])
    low, high = metrics.paired_interval(gaps, recordings)
    verdict = "better" if low > 0 else "worse" if high < 0 else "within noise"
    return {"difference": float(gaps.mean()), "interval": [low, high], "verdict": verdict}


def class_accuracies(seeds: Seeds) -> dict[str, float]:
    classes, labels = seeds[0].catalog.classes, seeds[0].labels
    hits = np.mean([each.hits for each in seeds], axis=0)
    return {classes[label]: float(hits[labels == label].mean()) for label in np.unique(labels)}
