"""A study: variants of the settings, each over folds and seeds, compared clip by clip."""

import json
from collections.abc import Mapping

from lscnet_jax.config import FeatureConfig, flatten, parts
from lscnet_jax.config.presets import ConfigLike, load_config, settings_given
from lscnet_jax.errors import ConfigError, DataError
from lscnet_jax.preparation.preparing import Data
from lscnet_jax.preparation.requests import Columns, Paths, is_prepared, read_requested, request_for
from lscnet_jax.store.catalog import DataRequest
from lscnet_jax.store.shards import Shards
from lscnet_jax.studies import page
from lscnet_jax.studies.estimates import with_lengths_for
from lscnet_jax.studies.folders import StudyFolder
from lscnet_jax.studies.jobs import Job, train_all
from lscnet_jax.studies.noise import Noises
from lscnet_jax.studies.plans import Study, StudyLike, load_study
from lscnet_jax.studies.results import AblateResults, DryRun, PlannedRun
from lscnet_jax.studies.scoring import FinishedStudy
from lscnet_jax.system import files
from lscnet_jax.system.files import PathLike
from lscnet_jax.training.checks import Folds, choose_folds

MAX_SEEDS = 100
STUDY = "study.json"


def _check(plan: Study, request: DataRequest, seeds: int, noise_from: PathLike | None) -> None:
    if not 1 <= seeds <= MAX_SEEDS:
        raise ConfigError(f"--seeds must be from 1 to {MAX_SEEDS}, not {seeds}.")
    if noise_from and not plan.noise_snr_db:
        raise ConfigError(f"--noise-from has no use: the study {plan.name} adds no noise.")
    wanted = {each.config.features for each in plan.recipes.values()}
    wanted |= {plan.forest_features} if plan.compare else set()
    if is_prepared(request.data) and (plan.changes_audio or len(wanted) > 1):
        why = "changes it" if plan.changes_audio else "varies the features"
        raise ConfigError(
            f"The study {plan.name} needs the audio, since it {why}; {request.data} is shards."
        )


def _in_folds_of(baseline: Shards, shards: Shards) -> Shards:
    """At another rate, other copies may have been found, and so other folds made."""
    if not (arranged := shards.in_order_of(baseline.catalog)):
        raise DataError(
            "The variants' clips differ: the data changed, or some skip clips that others keep."
        )
    return arranged


def ablate(
    study: StudyLike,
    data: Paths = "demo",
    config: ConfigLike = None,
    *,
    overrides: Mapping[str, object] | None = None,
    workdir: PathLike | None = None,
    folds: Folds = None,
    seeds: int = 1,
    init_from: PathLike | None = None,
    noise_from: PathLike | None = None,
    dry_run: bool = False,
    code: parts.Code = None,
    cache: PathLike | None = None,
    group_by: str | None = None,
    columns: Columns = None,
    task: str | None = None,
    background: Paths | None = None,
    skip_bad: bool = False,
) -> AblateResults | DryRun:
    """Run what is left of a study, and write its tables and page. Returns `study.json`.

    With `train.validation`, variants are compared on the inner folds and not the test folds.
    `init_from` is the start of every variant that names none of its own.
    `dry_run` trains nothing, and returns `runs`, each with an estimate of its time.
    """
    parts.allow(code)
    settings, overridden = load_config(config, overrides), flatten(overrides or {})
    given, request = (
        settings_given(config, overrides),
        request_for(data, group_by, columns, task, background),
    )
    plan = load_study(study, settings, given, overridden, init_from, cache)
    _check(plan, request, seeds, noise_from)
    source = Data(request, cache, skip_bad)

    if place := StudyFolder.continued(
        workdir, source.name, plan, settings, overridden, source.shards_if_offered
    ):
        everything = settings_given(settings, None)  # Its release chose nothing from the data.
        plan = load_study(study, place.settings, everything, overridden, init_from, cache)
    baseline = plan.recipes[plan.baseline]
    first = source.shards(source.fitting(baseline.config.features, baseline.given))
    place = place or StudyFolder.todays(workdir, plan, settings, first.catalog)
    first = place.arranged(first)
    if not (tested := choose_folds(first.catalog, baseline.config, folds)):
        raise ConfigError("A study needs at least one test fold.")
    if plan.compare and first.catalog.task != "single":
        raise ConfigError(f"The random forest of the study {plan.name} needs one label a clip.")

    def shards_of(features: FeatureConfig) -> Shards:
        return (
            with_lengths_for(features, first)
            if dry_run
            else _in_folds_of(first, source.shards(features))
        )

    runs, jobs = {}, []
    for name, recipe in plan.recipes.items():
        if start := recipe.start:
            start.refuse_seen(first.catalog, tested)
        runs[name] = place.runs(
            recipe, shards_of(source.fitting(recipe.config.features, recipe.given)), seeds
        )
        jobs += [
            Job.of(name, run, start.variables if start else None, tested, place.folder)
            for run in runs[name]
        ]
    if dry_run:
        return {
            "runs": [PlannedRun(name=j.name, folds_left=j.folds, seconds=j.seconds()) for j in jobs]
        }

    audio = read_requested(first.request, cache) if plan.changes_audio else None
    noises = Noises(plan.noise_snr_db, noise_from)
    place.claim(plan, first.catalog)
    train_all(jobs, cache)

    finished = FinishedStudy(plan, runs, tested)
    results = finished.results(
        audio, noises, shards_of(plan.forest_features) if plan.compare else None
    )
    with files.locked(place.folder / ".results.lock"):
        for name, content in page.outputs(results, finished.predictions).items():
            files.write_whole(place.folder / name, content)
        files.write_whole(place.folder / STUDY, json.dumps(results, indent=2) + "\n")
    return {"workdir": str(place.folder), **results}
