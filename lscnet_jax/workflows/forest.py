"""The baseline of the paper's Table 5: a random forest on statistics of MFCCs."""

from collections.abc import Sequence

import numpy as np

from lscnet_jax.results import Predictions
from lscnet_jax.store.run import Split
from lscnet_jax.store.shards import Shards

_COEFFICIENTS = 20
_TREES = 300


def _statistics(mel_db: np.ndarray) -> np.ndarray:
    """The mean and deviation over time of each coefficient and of its change."""
    import librosa

    mfcc = librosa.feature.mfcc(S=np.maximum(mel_db, mel_db.max() - 80).T, n_mfcc=_COEFFICIENTS)
    both = np.concatenate([mfcc, np.diff(mfcc, prepend=mfcc[:, :1])])
    return np.concatenate([both.mean(axis=1), both.std(axis=1)])


def forest_predictions(mel: Shards, splits: Sequence[Split], seeds: int) -> list[Predictions]:
    """Predictions for each split's scored fold, with each seed."""
    from sklearn.ensemble import RandomForestClassifier

    catalog = mel.catalog
    x = np.array(
        [_statistics(each.features[..., 0]) for each in mel.read(range(len(catalog.entries)))]
    )

    def probabilities(split: Split, seed: int) -> np.ndarray:
        train, scored = catalog.in_folds(split.train), catalog.in_folds([split.scored])
        forest = RandomForestClassifier(_TREES, random_state=seed, n_jobs=-1)
        forest.fit(x[train], catalog.labels[train])
        result = np.zeros((len(scored), len(catalog.classes)))
        result[:, forest.classes_] = forest.predict_proba(x[scored])
        return result

    return [
        Predictions(catalog, {split.scored: probabilities(split, seed) for split in splits})
        for seed in range(seeds)
    ]
