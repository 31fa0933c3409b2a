"""The baseline of the paper's Table 5: a random forest on statistics of MFCCs."""

from collections.abc import Sequence

import numpy as np

from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.store.run import Run, Split
from lscnet_jax.store.shards import Shards
from lscnet_jax.tasks.decision import Pooled

FOREST = "MFCC random forest"
_COEFFICIENTS = 20
_TREES = 300


def _statistics(mel_db: np.ndarray) -> np.ndarray:
    """The mean and deviation over time of each coefficient and of its change."""
    import librosa

    mfcc = librosa.feature.mfcc(S=np.maximum(mel_db, mel_db.max() - 80).T, n_mfcc=_COEFFICIENTS)
    both = np.concatenate([mfcc, np.diff(mfcc, prepend=mfcc[:, :1])])
    return np.concatenate([both.mean(axis=1), both.std(axis=1)])


def forest_predictions(run: Run, mel: Shards, folds: Sequence[str], seeds: int) -> list[OutOfFold]:
    """Predictions for the folds that `run` is compared on, with each seed."""
    from sklearn.ensemble import RandomForestClassifier

    catalog, splits = mel.catalog, [run.split(fold) for fold in folds]
    x = np.array(
        [_statistics(each.features[..., 0]) for each in mel.read(range(len(catalog.entries)))]
    )

    def probabilities(split: Split, seed: int) -> Pooled[np.ndarray]:
        train, scored = catalog.in_folds(split.train), catalog.in_folds([split.scored])
        forest = RandomForestClassifier(_TREES, random_state=seed, n_jobs=-1)
        forest.fit(x[train], catalog.label_numbers[train, 0])
        result = np.zeros((len(scored), len(catalog.classes)))
        result[:, forest.classes_] = forest.predict_proba(x[scored])
        return Pooled(result, np.zeros(len(scored), bool))

    return [
        OutOfFold.on_scored_folds(run, splits, [probabilities(split, seed) for split in splits])
        for seed in range(seeds)
    ]
