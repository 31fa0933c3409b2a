"""Setting one variant's predictions, over seeds, against another's on the same clips."""

from collections.abc import Sequence

import numpy as np

from lscnet_jax.datasets.folds import linked
from lscnet_jax.evaluation import statistics
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.studies.results import Row

Seeds = Sequence[OutOfFold]


def row_of(name: str, seeds: Seeds, baseline: Seeds | None = None) -> Row:
    """With the gain over `baseline`, and a 95% interval that resamples recordings and seeds."""
    by_seed = [each.accuracy() for each in seeds]
    by_fold = np.mean([list(each.fold_accuracies().values()) for each in seeds], axis=0)
    row = Row(
        name=name,
        accuracy=float(np.mean(by_seed)),
        seed_accuracies=by_seed,
        std_over_seeds=statistics.spread(by_seed),
        std_over_folds=statistics.spread(by_fold),
    )
    if baseline is None or baseline is seeds:
        return row
    first = seeds[0]
    ours, theirs = (np.array([each.hits for each in side], float) for side in (seeds, baseline))
    gaps = (ours - theirs) * first.weights()
    recordings = linked([first.catalog.entries[clip].ties for clip in first.clips])
    low, high = statistics.paired_interval(gaps, recordings)
    verdict = "better" if low > 0 else "worse" if high < 0 else "within noise"
    return {**row, "difference": float(gaps.mean()), "interval": [low, high], "verdict": verdict}


def class_accuracies(seeds: Seeds) -> dict[str, float]:
    hits = np.mean([each.hits for each in seeds], axis=0)
    classes = zip(seeds[0].catalog.classes, seeds[0].truth.T > 0, strict=True)
    return {name: float(hits[is_of].mean()) for name, is_of in classes if is_of.any()}
