"""Setting one variant's predictions, over seeds, against another's on the same clips."""

from collections.abc import Sequence

import numpy as np

from lscnet_jax.datasets.folds import linked
from lscnet_jax.evaluation import statistics
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.studies.results import Row
from lscnet_jax.tasks.ranking import average_precisions, mean_of

Seeds = Sequence[OutOfFold]


def _scores_by_class(predictions: OutOfFold, counts: np.ndarray) -> np.ndarray:
    return average_precisions(predictions.probabilities, predictions.truth, counts)


def _score(predictions: OutOfFold, counts: np.ndarray) -> float:
    """Accuracy where classes compete, else mean average precision. Clips count `counts` times."""
    if predictions.untuned_rule.task.IS_EXCLUSIVE:
        return float(np.sum(predictions.hits * predictions.weights() * counts) / counts.sum())
    return mean_of(_scores_by_class(predictions, counts)) or 0.0


def _by_fold(predictions: OutOfFold) -> list[float]:
    if predictions.untuned_rule.task.IS_EXCLUSIVE:
        return list(predictions.fold_accuracies().values())
    return [_score(predictions, 1.0 * (predictions.folds == fold)) for fold in predictions.by_fold]


def _difference(seeds: Seeds, baseline: Seeds) -> tuple[float, tuple[float, float]]:
    first = seeds[0]
    recordings = linked([first.catalog.entries[clip].ties for clip in first.clips])
    if first.untuned_rule.task.IS_EXCLUSIVE:
        ours, theirs = (np.array([each.hits for each in side], float) for side in (seeds, baseline))
        gaps = (ours - theirs) * first.weights()
        return float(gaps.mean()), statistics.paired_interval(gaps, recordings)

    def gaps_of(counts: np.ndarray) -> np.ndarray:
        pairs = zip(seeds, baseline, strict=True)
        return np.array([_score(ours, counts) - _score(theirs, counts) for ours, theirs in pairs])

    return float(gaps_of(np.ones(len(first.clips))).mean()), statistics.resampled_interval(
        gaps_of, recordings
    )


def row_of(name: str, seeds: Seeds, baseline: Seeds | None = None) -> Row:
    """With the gain over `baseline`, and a 95% interval that resamples recordings and seeds."""
    by_seed = [_score(each, np.ones(len(each.clips))) for each in seeds]
    row = Row(
        name=name,
        accuracy=float(np.mean(by_seed)),
        seed_accuracies=by_seed,
        std_over_seeds=statistics.spread(by_seed),
        std_over_folds=statistics.spread(
            np.mean([_by_fold(each) for each in seeds], axis=0).tolist()
        ),
    )
    if baseline is None or baseline is seeds:
        return row
    difference, (low, high) = _difference(seeds, baseline)
    verdict = "better" if low > 0 else "worse" if high < 0 else "within noise"
    return {**row, "difference": difference, "interval": [low, high], "verdict": verdict}


def class_accuracies(seeds: Seeds) -> dict[str, float]:
    first, is_of = seeds[0], seeds[0].truth > 0
    if first.untuned_rule.task.IS_EXCLUSIVE:
        scores = (
            np.mean([each.hits for each in seeds], axis=0)
            @ is_of
            / np.maximum(is_of.sum(axis=0), 1)
        )
    else:
        scores = np.mean([_scores_by_class(each, np.ones(len(is_of))) for each in seeds], axis=0)
    return {
        first.catalog.classes[i]: float(scores[i])
        for i in np.flatnonzero(is_of.any(axis=0)).tolist()
    }
