"""A run's out-of-fold predictions, and every score that derives from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from lscnet_jax import metrics
from lscnet_jax.datasets.folds import find_leaks
from lscnet_jax.store.catalog import Catalog
from lscnet_jax.store.run import Run
from lscnet_jax.ties import describe_ties
from lscnet_jax.windows import temper

SILENCE = "silence"


@dataclass(frozen=True)
class Predictions:
    catalog: Catalog
    by_fold: Mapping[str, np.ndarray]
    """Uncalibrated probabilities for each scored fold's clips, in the catalog's order."""
    training_folds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What each scored fold's model was trained on, where that is not all the other folds."""
    validation: "Predictions | None" = None
    """Of a given split, the same model's predictions for the validation part."""

    @classmethod
    def of(cls, run: Run, folds: Sequence[str] | None = None, *, inner: bool = False) -> Self:
        """The finished test folds' predictions, or with `inner` their validation folds'."""
        splits = [run.split(fold) for fold in (run.finished_folds() if folds is None else folds)]
        if inner:
            by_fold = {split.scored: run.outcome(split).validation for split in splits}
            return cls(run.catalog, by_fold, {split.scored: split.train for split in splits})
        has_validation_part = run.catalog.origin.given_split and any(s.validation for s in splits)
        return cls(
            run.catalog,
            {split.test[0]: run.outcome(split).test for split in splits},
            {split.test[0]: split.train for split in splits},
            cls.of(run, folds, inner=True) if has_validation_part else None,
        )

    @cached_property
    def clips(self) -> np.ndarray:
        each = [self.catalog.in_folds([fold]) for fold in self.by_fold]
        return np.concatenate([np.zeros(0, int), *each])

    @cached_property
    def folds(self) -> np.ndarray:
        return np.repeat(list(self.by_fold), [len(each) for each in self.by_fold.values()])

    @cached_property
    def labels(self) -> np.ndarray:
        return self.catalog.labels[self.clips]

    @cached_property
    def probabilities(self) -> np.ndarray:
        return np.concatenate([np.zeros((0, len(self.catalog.classes))), *self.by_fold.values()])

    @cached_property
    def guesses(self) -> np.ndarray:
        return metrics.predicted(self.probabilities, self.catalog.classes)

    @cached_property
    def hits(self) -> np.ndarray:
        return self.guesses == self.labels

    def guess_name(self, row: int) -> str:
        return self.catalog.classes[self.guesses[row]] if self.guesses[row] >= 0 else SILENCE

    @cached_property
    def _shows_confidence(self) -> np.ndarray:
        """The rows that tell how sure a model should be: sounds, of classes that it has heard."""
        heard = {(entry.fold, entry.label) for entry in self.catalog.entries if not entry.silent}
        shows = ~metrics.is_silent(self.probabilities)
        for fold in self.by_fold:
            training = self.training_folds.get(fold, set(self.catalog.folds) - {fold})
            learned = [label for own, label in heard if own in training]
            shows &= (self.folds != fold) | np.isin(self.labels, learned)
        return shows

    def temperature(self, without: str | None = None) -> float:
        """Fitted on a given split's validation part, else on the scored folds but `without`."""
        if self.validation:
            return self.validation.temperature()
        kept = self._shows_confidence & np.array([fold != without for fold in self.folds], bool)
        return metrics.fit_temperature(self.probabilities[kept], self.labels[kept])

    @cached_property
    def calibrated(self) -> np.ndarray:
        """Each fold's probabilities under a temperature that its own clips did not pick."""
        each = [
            temper(self.probabilities[self.folds == f], self.temperature(f)) for f in self.by_fold
        ]
        return np.concatenate([self.probabilities[:0], *each])

    def fold_accuracies(self) -> dict[str, float]:
        return {fold: float(self.hits[self.folds == fold].mean()) for fold in self.by_fold}

    def weights(self) -> np.ndarray:
        """What each clip counts for in the accuracy; 1 on average.

        Official and given folds count alike, as in published scores. Made folds can be of any
        size, since groups are never parted, so there every clip counts alike.
        """
        if self.catalog.has_made_folds:
            return np.ones(len(self.clips))
        _, fold, sizes = np.unique(self.folds, return_inverse=True, return_counts=True)
        return len(fold) / (len(sizes) * sizes[fold])

    def accuracy(self) -> float:
        return float(np.mean(self.hits * self.weights()))


def accuracy_over(catalog: Catalog) -> str:
    """What `Predictions.accuracy` is the mean over."""
    return "clips" if catalog.has_made_folds or catalog.origin.given_split else "folds"


def missing_from(catalog: Catalog) -> dict[str, Any]:
    """The folds of the official release that the data lacks, and the clips that its folds lack."""
    official = catalog.origin.official_clips
    short = {f: official.get(f, 0) - len(catalog.in_folds([f])) for f in catalog.folds}
    return {
        "folds": [fold for fold in official if fold not in catalog.folds],
        "clips": {fold: count for fold, count in short.items() if count > 0},
        "files": catalog.origin.missing_files,
    }


def scope_of(catalog: Catalog, folds: Sequence[str]) -> str:
    """What a score was measured on, so that no part is taken for the whole."""
    missing, name = missing_from(catalog), catalog.origin.name
    if not folds:
        return f"{name}, not {'tested' if catalog.origin.given_split else 'cross-validated'}"
    if catalog.origin.given_split:
        return f"{name}, {len(catalog.in_folds(list(folds)))} {folds[0]} clips (given split)"
    covered = f"{len(folds)} folds"
    if len(folds) < len(catalog.folds) or missing["folds"]:
        total = len(catalog.folds) + len(missing["folds"])
        covered = f"fold{'s' * (len(folds) > 1)} {', '.join(folds)} only, of {total}"
    lacking = f", {sum(missing['clips'].values())} clips missing" if missing["clips"] else ""
    return f"{name}, {covered} ({catalog.split_in_words}{lacking})"


def summarise(run: Run, predictions: Predictions) -> dict[str, Any]:
    """The content of `results.json`. Scores are None until a fold has finished."""
    catalog, scored = run.catalog, list(predictions.by_fold)
    facts = {fold: run.outcome(run.split(fold)).facts for fold in scored}
    refit = run.outcome(run.split(None)).facts if run.is_finished(run.split(None)) else None
    accuracies = predictions.fold_accuracies()
    scores: dict[str, Any] = {"accuracy": None, "clips": 0}
    if scored:
        scores = metrics.score(predictions.labels, predictions.guesses, catalog.classes) | {
            "accuracy": predictions.accuracy(),
            "accuracy_over": accuracy_over(catalog),
            "accuracy_std": metrics.spread(list(accuracies.values())),
            "calibration_error": metrics.calibration_error(
                predictions.calibrated, predictions.labels
            ),
        }
    if scored and run.split(scored[0]).validation:
        scores["validation_accuracy"] = Predictions.of(run, scored, inner=True).accuracy()
    entries, last = catalog.entries, [refit or {}, *facts.values()][-1]
    leaks = find_leaks([entry.fold for entry in entries], [entry.ties for entry in entries])
    return {
        "scope": scope_of(catalog, scored),
        "complete": len(scored) == len(catalog.test_folds),
        "unfinished_folds": [fold for fold in catalog.test_folds if fold not in scored],
        "missing": missing_from(catalog),
        "synthetic": catalog.origin.synthetic,
        "split": catalog.split_in_words,
        "grouped_share": catalog.grouped_share,
        **scores,
        "folds": {
            fold: {
                "accuracy": accuracies[fold],
                "clips": len(predictions.by_fold[fold]),
                **{key: facts[fold][key] for key in ("seconds", "devices", "precision")},
            }
            for fold in scored
        },
        **{key: last.get(key) for key in ("parameters", "macs", "devices", "precision")},
        "refit": bool(refit),
        "init_from": run.start and run.start["name"],
        "ties": [tie._asdict() for tie in describe_ties(entries)],
        "leaks": [[entries[i].id for i in clips] for clips in leaks],
        "skipped": catalog.skipped,
        "notes": catalog.origin.notes,
    }
