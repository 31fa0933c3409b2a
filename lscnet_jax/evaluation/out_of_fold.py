"""A run's predictions for the clips that each of its models was not trained on."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lscnet_jax.datasets.clips import Annotation
from lscnet_jax.evaluation import detections
from lscnet_jax.evaluation.detections import Heard
from lscnet_jax.evaluation.event_scores import EventScores
from lscnet_jax.store.catalog import Catalog
from lscnet_jax.store.outcome import Scored
from lscnet_jax.store.run import Run, Split
from lscnet_jax.tasks.cells import Cells
from lscnet_jax.tasks.decision import SILENCE, DecisionRule, Pooled
from lscnet_jax.tasks.familiarity import limit_for
from lscnet_jax.tasks.scores import Scores
from lscnet_jax.tasks.task import Chosen, Probabilities, Truth


@dataclass(frozen=True)
class OutOfFold:
    """A row for each scored clip: fold by fold, in the catalog's order."""

    catalog: Catalog
    untuned_rule: DecisionRule
    by_fold: Mapping[str, Scored]
    training_folds: Mapping[str, Sequence[str]]
    """What each scored fold's model was trained on."""
    validation: OutOfFold | None = None
    """Of a given split, the same model's predictions for the validation part."""

    @classmethod
    def of(cls, run: Run, folds: Sequence[str] | None = None, *, inner: bool = False) -> Self:
        """The finished test folds' predictions, or with `inner` their validation folds'."""
        splits = [run.split(fold) for fold in (run.finished_folds() if folds is None else folds)]
        held_out = [run.outcome(split).held_out() for split in splits]
        if inner:
            return cls.on_scored_folds(run, splits, [each.validation for each in held_out])
        has_validation_part = run.catalog.origin.given_split and any(s.validation for s in splits)
        return cls(
            run.catalog,
            run.untuned_rule,
            {split.test[0]: own.test for split, own in zip(splits, held_out, strict=True)},
            {split.test[0]: split.train for split in splits},
            cls.of(run, folds, inner=True) if has_validation_part else None,
        )

    @classmethod
    def on_scored_folds(
        cls, run: Run, splits: Sequence[Split], scores: Sequence[Scored | Pooled[np.ndarray]]
    ) -> Self:
        """From scores of the folds that a study compares on."""
        by_fold = {
            split.scored: own if isinstance(own, Scored) else Scored(own)
            for split, own in zip(splits, scores, strict=True)
        }
        return cls(run.catalog, run.untuned_rule, by_fold, {s.scored: s.train for s in splits})

    @cached_property
    def clips(self) -> np.ndarray:
        each = [self.catalog.in_folds([fold]) for fold in self.by_fold]
        return np.concatenate([np.zeros(0, int), *each])

    @cached_property
    def folds(self) -> np.ndarray:
        return np.repeat(
            list(self.by_fold), [len(own.pooled.is_silent) for own in self.by_fold.values()]
        )

    @cached_property
    def truth(self) -> Truth:
        return self.catalog.truth(self.clips)

    @cached_property
    def probabilities(self) -> Probabilities:
        each = [own.pooled.probabilities for own in self.by_fold.values()]
        return np.concatenate([np.zeros((0, len(self.catalog.classes))), *each])

    @cached_property
    def is_silent(self) -> np.ndarray:
        return np.concatenate(
            [np.zeros(0, bool), *(own.pooled.is_silent for own in self.by_fold.values())]
        )

    @cached_property
    def _shows_confidence(self) -> np.ndarray:
        """The rows that tell how sure a model should be: sounds, of classes that it has heard."""
        entries = (entry for entry in self.catalog.entries if not entry.silent)
        heard = {(entry.fold, label) for entry in entries for label in entry.labels}
        shows = ~self.is_silent
        for fold, training in self.training_folds.items():
            learned = [label for own, label in heard if own in training]
            is_new = np.delete(self.truth > 0, learned, axis=1).any(axis=1)
            shows &= (self.folds != fold) | ~is_new
        return shows

    @cached_property
    def heard(self) -> dict[str, list[Heard]]:
        """The annotated clips, by fold."""
        entries, classes, heard = self.catalog.entries, self.catalog.classes, {}
        for fold, scored in self.by_fold.items():
            marks = (entries[clip].events for clip in self.catalog.in_folds([fold]))
            heard[fold] = [
                Heard(
                    Cells.stored(*timeline),
                    [Annotation(each.start_s, each.end_s, classes[each.label]) for each in own],
                )
                for timeline, own in zip(
                    scored.timelines, (own for own in marks if own is not None), strict=False
                )
            ]
        return heard

    @cached_property
    def _seconds(self) -> dict[str, list[tuple[Probabilities, Truth]]]:
        return {
            fold: [each.by_second(self.catalog.classes) for each in own]
            for fold, own in self.heard.items()
        }

    def _unknown_distance(self, kept: np.ndarray) -> float | None:
        distances = np.concatenate([np.zeros(0), *(own.distances for own in self.by_fold.values())])
        return limit_for(distances[kept]) if len(distances) == len(kept) and kept.any() else None

    def _for_events(self, rule: DecisionRule, without: str | None) -> DecisionRule:
        folds = [fold for fold, own in self.heard.items() if own and fold != without]
        if not folds:
            return rule
        heard = [each for fold in folds for each in self.heard[fold]]
        rule = dataclasses.replace(
            rule, bridged_gap_s=detections.bridged_gap_s(heard, rule.window_s)
        )
        return detections.for_best_f1(
            rule, [rows for fold in folds for rows in self._seconds[fold]]
        )

    def rule(self, without: str | None = None) -> DecisionRule:
        """Fitted on a given split's validation part, else on the scored folds but `without`."""
        if self.validation:
            return self.validation.rule()
        kept = self._shows_confidence & np.array([fold != without for fold in self.folds], bool)
        task, scored = self.untuned_rule.task, (self.probabilities[kept], self.truth[kept])
        rule = dataclasses.replace(
            self.untuned_rule,
            temperature=task.fit_temperature(*scored),
            thresholds=task.fit_thresholds(*scored),
            unknown_distance=self._unknown_distance(kept),
        )
        return self._for_events(rule, without)

    @cached_property
    def _rules(self) -> dict[str, DecisionRule]:
        """For each fold, a rule that its own clips did not pick."""
        return {fold: self.rule(without=fold) for fold in self.by_fold}

    def event_scores(self) -> EventScores | None:
        if not (
            pairs := [(each, self._rules[fold]) for fold, own in self.heard.items() for each in own]
        ):
            return None
        return detections.score_heard(
            [each for each, _ in pairs], [rule for _, rule in pairs], self.catalog.classes
        )

    @cached_property
    def _decided(self) -> tuple[Probabilities, Chosen]:
        calibrated, chosen = self.probabilities.copy(), np.zeros(self.truth.shape, bool)
        for fold in self.by_fold:
            rule, own = self._rules[fold], self.folds == fold
            calibrated[own] = rule.calibrate(self.probabilities[own])
            chosen[own] = rule.choose(calibrated[own], self.is_silent[own])
        return calibrated, chosen

    @property
    def calibrated(self) -> Probabilities:
        return self._decided[0]

    @property
    def chosen(self) -> Chosen:
        return self._decided[1]

    @cached_property
    def hits(self) -> np.ndarray:
        """Whether each clip got just the right labels."""
        return ((self.chosen == (self.truth > 0)) | (self.truth < 0)).all(axis=1)

    def chosen_names(self, row: int) -> str:
        names = [self.catalog.classes[label] for label in np.flatnonzero(self.chosen[row]).tolist()]
        return ", ".join(names) or (SILENCE if self.is_silent[row] else "")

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

    def scores(self) -> Scores:
        if not self.by_fold:
            return Scores(accuracy=None, clips=0, per_class={})
        task, classes = self.untuned_rule.task, self.catalog.classes
        scores = task.score(self.calibrated, self.chosen, self.truth, classes)
        scores["accuracy"] = self.accuracy()
        return scores
