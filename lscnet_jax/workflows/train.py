"""The main job: prepare, train the folds, score them, and write the results."""

import dataclasses
from collections.abc import Mapping

from lscnet_jax.config import flatten, parts
from lscnet_jax.config.presets import ConfigLike, load_config, name_of, settings_given
from lscnet_jax.config.sections import EFFICIENTAT
from lscnet_jax.evaluation.results import RunResults
from lscnet_jax.preparation.preparing import Data
from lscnet_jax.preparation.requests import Columns, Paths, request_for
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.files import PathLike, as_path
from lscnet_jax.system.progress import log
from lscnet_jax.training.checks import Folds, choose_folds
from lscnet_jax.training.recipes import Recipe
from lscnet_jax.training.resuming import continued, default_folder, earlier_runs, namesakes
from lscnet_jax.training.starts import StartingModel


class TrainResults(RunResults):
    workdir: str


def _new_run(data: Data, recipe: Recipe, workdir: PathLike | None, name: str) -> tuple[Run, Shards]:
    shards = data.shards(data.fitting(recipe.config.features, recipe.given))
    run = recipe.run_on(shards, workdir or "runs")
    return run if workdir else dataclasses.replace(
        run, folder=default_folder(name, run.identity())
    ), shards


def _announce(run: Run) -> None:
    catalog = run.catalog
    log.info(
        "%s: %d clips, %d classes, %s (%s). Work folder: %s",
        *(catalog.origin.name, len(catalog.entries), len(catalog.classes)),
        ", ".join(catalog.folds) if catalog.origin.given_split else f"{len(catalog.folds)} folds",
        *(catalog.folding_in_words, run.folder),
    )
    if run.chosen:
        log.info("Chosen from the data: %s.", ", ".join(run.chosen))


def train(
    data: Paths = "demo",
    config: ConfigLike = None,
    *,
    overrides: Mapping[str, object] | None = None,
    workdir: PathLike | None = None,
    folds: Folds = None,
    refit: bool = False,
    init_from: PathLike | None = None,
    code: parts.Code = None,
    cache: PathLike | None = None,
    group_by: str | None = None,
    columns: Columns = None,
    task: str | None = None,
    background: Paths | None = None,
    skip_bad: bool = False,
) -> TrainResults:
    """Cross-validate, resuming whatever is unfinished. Returns `results.json` and `workdir`.

    `folds` picks test folds. `refit` adds a model trained on all the data; with `folds=[]` that
    is the only one. `init_from` gives a new head to `efficientat`, or to a work folder's or a
    bundle's model, whose own parts `code` names. `background` is audio with none of the classes.
    """
    parts.allow(code)
    settings, overridden = load_config(config, overrides), flatten(overrides or {})
    start = None if init_from is None else StartingModel.load(init_from, cache)
    recipe = Recipe.of(settings, settings_given(config, overrides), overridden, start)
    source = Data(request_for(data, group_by, columns, task, background), cache, skip_bad)

    name = f"{source.name} {EFFICIENTAT if recipe.config.model.is_pretrained else name_of(config)}"
    earlier = earlier_runs([as_path(workdir)] if workdir else namesakes(name))
    found = continued(earlier, settings, overridden, start, source.shards_if_offered)
    run, shards = found or _new_run(source, recipe, workdir, name)
    tested = choose_folds(run.catalog, run.config, folds)
    if start:
        start.refuse_seen(run.catalog, tested)
    hosts.on_primary(run.claim)
    _announce(run)

    from lscnet_jax.reporting.report import publish
    from lscnet_jax.training.loop import Trainer

    # A frozen network's refit takes a moment, and spares `predict` running it once for each fold.
    refits = (
        refit or not tested or (run.config.model.is_frozen and not run.catalog.origin.given_split)
    )
    splits = [run.split(fold) for fold in [*tested, *([None] if refits else [])]]
    Trainer(run, shards, start.variables if start else None).train(splits)
    return {"workdir": str(run.folder), **hosts.told_by_primary(lambda: publish(run))}
