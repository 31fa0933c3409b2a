"""From a study's finished runs to its results."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lscnet_jax.datasets.clips import Dataset
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.evaluation.results import hardware_of, scope_of, summarise
from lscnet_jax.reporting import summaries
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.studies.comparison import class_accuracies, row_of
from lscnet_jax.studies.conditions import Conditions
from lscnet_jax.studies.forest import FOREST, forest_predictions
from lscnet_jax.studies.noise import Noises
from lscnet_jax.studies.plans import Study
from lscnet_jax.studies.results import ConditionRow, NoiseRow, Row, StudyResults, VariantRow
from lscnet_jax.studies.retesting import retest


@dataclass(frozen=True)
class FinishedStudy:
    plan: Study
    runs: Mapping[str, Sequence[Run]]
    """By variant, then by seed."""
    folds: Sequence[str]

    @property
    def _example(self) -> Run:
        return self.runs[self.plan.baseline][0]

    @functools.cached_property
    def predictions(self) -> dict[str, list[OutOfFold]]:
        inner = self._example.config.train.validation
        return {
            name: [OutOfFold.of(run, self.folds, inner=inner) for run in runs]
            for name, runs in self.runs.items()
        }

    def _variant(self, name: str) -> VariantRow:
        runs, predictions = self.runs[name], self.predictions[name]
        facts = [run.outcome(run.split(fold)).facts() for run in runs for fold in self.folds]
        return {
            **row_of(name, predictions, self.predictions[self.plan.baseline]),
            "parameters": facts[0].parameters,
            "macs": facts[0].macs,
            **hardware_of(facts[0]),
            "seconds": sum(each.seconds for each in facts) / len(runs),
            "runs": [f"runs/{run.folder.name}" for run in runs],
            "per_class": class_accuracies(predictions),
        }

    def _under_noise(self, dataset: Dataset, noises: Noises) -> list[NoiseRow]:
        """Each variant against the baseline in the same noise."""
        noisy = {name: retest(own, self.folds, dataset, noises) for name, own in self.runs.items()}
        return [
            {"noise": kind, "snr_db": ratio, **row_of(name, own[i], noisy[self.plan.baseline][i])}
            for i, (kind, ratio) in enumerate(noises.cases)
            for name, own in noisy.items()
        ]

    def _under_conditions(self, dataset: Dataset) -> list[ConditionRow]:
        """Each variant against itself on the unchanged clips."""
        conditions = self.plan.conditions
        return [
            {"condition": condition.wording, **row_of(name, seeds, self.predictions[name])}
            for name, own in self.runs.items()
            for condition, seeds in zip(
                conditions, retest(own, self.folds, dataset, Conditions(conditions)), strict=True
            )
        ]

    def _forest(self, mel: Shards) -> Row:
        seeds = len(self.runs[self.plan.baseline])
        return row_of(FOREST, forest_predictions(self._example, mel, self.folds, seeds))

    def results(self, audio: Dataset | None, noises: Noises, mel: Shards | None) -> StudyResults:
        """`audio` is for a study that changes it, and `mel` for one with the forest."""
        plan, example = self.plan, self._example
        baseline = self.predictions[plan.baseline]
        summary = summarise(example, OutOfFold.of(example, self.folds))
        return StudyResults(
            study=plan.name,
            scope=scope_of(example.catalog, list(baseline[0].by_fold)),
            scored_on="inner validation folds" if example.config.train.validation else "test folds",
            metric=next(iter(example.untuned_rule.task.TITLES.values())),
            seeds=len(baseline),
            baseline=plan.baseline,
            cautions=list(summaries.cautions(summary)),
            variants=[self._variant(name) for name in self.runs],
            noise=self._under_noise(audio, noises) if audio and plan.noise_snr_db else [],
            conditions=self._under_conditions(audio) if audio and plan.conditions else [],
            forest=self._forest(mel) if mel else None,
            settings=example.config.to_dict(),
        )
