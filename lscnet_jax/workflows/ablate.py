"""A study: variants of the settings, each over folds and seeds, compared clip by clip."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from lscnet_jax import comparison
from lscnet_jax.config import Config, FeatureConfig, flatten
from lscnet_jax.datasets.clips import Dataset
from lscnet_jax.errors import ConfigError, DataError
from lscnet_jax.presets import ConfigLike, load_config
from lscnet_jax.reporting import studies, summaries
from lscnet_jax.results import Predictions, scope_of, summarise
from lscnet_jax.store import files
from lscnet_jax.store.changes import positions_in
from lscnet_jax.store.files import PathLike
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.study import Condition, Study, StudyLike, load_study
from lscnet_jax.training.fold import is_done
from lscnet_jax.workflows.conditions import Conditions
from lscnet_jax.workflows.forest import forest_predictions
from lscnet_jax.workflows.jobs import Job, train_all
from lscnet_jax.workflows.noise import Noises
from lscnet_jax.workflows.prepare import Columns, is_prepared, prepare, read_audio_source
from lscnet_jax.workflows.retesting import retest
from lscnet_jax.workflows.study_folders import StudyFolder
from lscnet_jax.workflows.train import Folds, choose_folds

MAX_SEEDS = 100
STUDY = "study.json"


def _mel_of(study: Study) -> FeatureConfig:
    return dataclasses.replace(study.variants[study.baseline].features, inputs=("mel",))


def _refuse_shards_alone(study: Study, data: PathLike) -> None:
    wanted = {config.features for config in study.variants.values()}
    wanted |= {_mel_of(study)} if study.compare else set()
    if is_prepared(data) and (study.changes_audio or len(wanted) > 1):
        why = "changes it" if study.changes_audio else "varies the features"
        raise ConfigError(
            f"The study {study.name} needs the audio, since it {why}; {data} is shards."
        )


def _as_if(shards: Shards, features: FeatureConfig) -> Shards:
    """Shards with the clip lengths that other features would have, for planning."""
    ratio = shards.features.frame_seconds / features.frame_seconds
    entries = [e._replace(frames=round((e.frames - 1) * ratio) + 1) for e in shards.catalog.entries]
    return dataclasses.replace(shards, catalog=dataclasses.replace(shards.catalog, entries=entries))


def _job(name: str, run: Run, shards: Shards, folds: Sequence[str]) -> Job:
    left = [fold for fold in folds if not is_done(run, run.split(fold))]
    return Job(f"{name}, seed {run.config.train.seed}", run, shards, left)


def _row(runs: Sequence[Run], folds: Sequence[str]) -> dict[str, Any]:
    facts = [run.outcome(run.split(fold)).facts for run in runs for fold in folds]
    return {
        **{key: facts[0][key] for key in ("parameters", "macs", "devices", "precision")},
        "seconds": sum(each["seconds"] for each in facts) / len(runs),
        "runs": [f"runs/{run.folder.name}" for run in runs],
    }


def _compare(scored: Mapping[str, comparison.Seeds], baseline: str) -> dict[str, dict[str, Any]]:
    return {
        name: comparison.accuracy_of(seeds)
        | ({} if name == baseline else comparison.difference(seeds, scored[baseline]))
        for name, seeds in scored.items()
    }


def _under_noise(
    noises: Noises,
    runs: Mapping[str, list[Run]],
    folds: Sequence[str],
    dataset: Dataset,
    baseline: str,
) -> list[dict[str, Any]]:
    """Each variant against the baseline in the same noise."""
    noisy = {name: retest(own, folds, dataset, noises) for name, own in runs.items()}
    return [
        {"noise": kind, "snr_db": ratio, "name": name, **row}
        for i, (kind, ratio) in enumerate(noises.cases)
        for name, row in _compare({k: v[i] for k, v in noisy.items()}, baseline).items()
    ]


def _under_conditions(
    conditions: Sequence[Condition],
    runs: Mapping[str, list[Run]],
    folds: Sequence[str],
    dataset: Dataset,
    unchanged: Mapping[str, comparison.Seeds],
) -> list[dict[str, Any]]:
    """Each variant against itself on the unchanged clips."""
    return [
        {
            "condition": condition.wording,
            "name": name,
            **comparison.accuracy_of(seeds),
            **comparison.difference(seeds, unchanged[name]),
        }
        for name, own in runs.items()
        for condition, seeds in zip(
            conditions, retest(own, folds, dataset, Conditions(conditions)), strict=True
        )
    ]


def ablate(
    study: StudyLike,
    data: PathLike = "demo",
    config: ConfigLike = "quick",
    *,
    overrides: Mapping[str, Any] | None = None,
    workdir: PathLike | None = None,
    folds: Folds = None,
    seeds: int = 1,
    noise_from: PathLike | None = None,
    dry_run: bool = False,
    cache: PathLike | None = None,
    group_by: str | None = None,
    columns: Columns = None,
    skip_bad: bool = False,
) -> dict[str, Any]:
    """Run what is left of a study, and write its tables and page. Returns `study.json`.

    With `train.validation`, variants are compared on the inner folds and not the test folds.
    `dry_run` trains nothing, and returns `runs`, each with an estimate of its time.
    """
    settings = load_config(config, overrides)
    plan = load_study(study, settings)
    if not 1 <= seeds <= MAX_SEEDS:
        raise ConfigError(f"--seeds must be from 1 to {MAX_SEEDS}, not {seeds}.")
    if noise_from and not plan.noise_snr_db:
        raise ConfigError(f"--noise-from has no use: the study {plan.name} adds no noise.")
    _refuse_shards_alone(plan, data)

    @functools.cache
    def prepared(features: FeatureConfig) -> Shards:
        reading = {"group_by": group_by, "columns": columns}
        return prepare(data, Config(features), cache=cache, skip_bad=skip_bad, **reading)

    first = prepared(plan.variants[plan.baseline].features)
    place = StudyFolder.find(workdir, plan, settings, first, flatten(overrides or {}))
    folder, first = place.folder, place.arranged(first)
    plan = load_study(study, place.settings)
    baseline = plan.variants[plan.baseline]
    if not (tested := choose_folds(first.catalog, baseline, folds)):
        raise ConfigError("A study needs at least one test fold.")

    def shards_of(features: FeatureConfig) -> Shards:
        """In the baseline's folds: at another rate, other copies may have been found."""
        shards = prepared(features)
        if (positions := positions_in(shards.catalog, first.catalog)) is None:
            raise DataError(
                "The variants' clips differ: the data changed, or some skip clips that others keep."
            )
        return shards.rearranged(positions, [entry.fold for entry in first.catalog.entries])

    runs, jobs = {}, []
    for name, each in plan.variants.items():
        shards = _as_if(first, each.features) if dry_run else shards_of(each.features)
        runs[name] = place.runs(each, shards, seeds)
        jobs += [_job(name, run, shards, tested) for run in runs[name]]
    if dry_run:
        return {
            "runs": [{"name": j.name, "folds_left": j.folds, "seconds": j.seconds()} for j in jobs]
        }
    dataset = read_audio_source(first.source, cache) if plan.changes_audio else None
    noises = Noises(plan.noise_snr_db, noise_from)
    place.claim(plan, first.catalog)
    train_all(jobs, cache)

    inner, example = baseline.train.validation, runs[plan.baseline][0]
    scored = {
        name: [Predictions.of(r, tested, inner=inner) for r in own] for name, own in runs.items()
    }
    rows, summary = (
        _compare(scored, plan.baseline),
        summarise(example, Predictions.of(example, tested)),
    )
    results = {
        "study": plan.name,
        "scope": scope_of(first.catalog, list(scored[plan.baseline][0].by_fold)),
        "scored_on": "inner validation folds" if inner else "test folds",
        "seeds": int(seeds),
        "baseline": plan.baseline,
        "cautions": list(summaries.cautions(summary)),
        "variants": [
            {
                "name": name,
                **rows[name],
                **_row(own, tested),
                "per_class": comparison.class_accuracies(scored[name]),
            }
            for name, own in runs.items()
        ],
        "noise": [],
        "conditions": [],
        "forest": None,
        "settings": baseline.to_dict(),
    }
    if dataset and plan.noise_snr_db:
        results["noise"] = _under_noise(noises, runs, tested, dataset, plan.baseline)
    if dataset and plan.conditions:
        results["conditions"] = _under_conditions(plan.conditions, runs, tested, dataset, scored)
    if plan.compare:
        forests = forest_predictions(shards_of(_mel_of(plan)), [*map(example.split, tested)], seeds)
        results["forest"] = comparison.accuracy_of(forests)
    with files.locked(folder / ".results.lock"):
        for name, content in studies.outputs(results, scored).items():
            files.write_whole(folder / name, content)
        files.write_whole(folder / STUDY, json.dumps(results, indent=2) + "\n")
    return {"workdir": str(folder), **results}
