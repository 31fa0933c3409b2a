"""The main job: prepare, train the folds, score them, and write the results."""

import dataclasses
from collections.abc import Collection, Mapping

from lscnet_jax.config import Config, flatten, parts
from lscnet_jax.config.presets import ConfigLike, load_config, name_of
from lscnet_jax.evaluation.results import RunResults
from lscnet_jax.preparation.preparing import Columns, prepare_shards, request_for
from lscnet_jax.store.run import Run, Start
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import log
from lscnet_jax.training.checks import Folds, check_own_parts, choose_folds
from lscnet_jax.training.resuming import continued, default_folder, namesakes
from lscnet_jax.training.starts import StartingModel


class TrainResults(RunResults):
    workdir: str


def _placed(
    shards: Shards,
    settings: Config,
    start: Start | None,
    workdir: PathLike | None,
    preset: str,
    overridden: Collection[str],
) -> tuple[Run, Shards]:
    """The run in its folder: `workdir`, or the default one that it has or once had."""
    run, name = (
        Run.on(shards, settings, workdir or "runs", start),
        f"{shards.catalog.origin.name} {preset}",
    )
    if not workdir:
        run = dataclasses.replace(run, folder=default_folder(name, run.identity()))
    candidates = [run.folder] if workdir or run.folder.exists() else namesakes(name)
    return continued(run, shards, candidates, overridden)


def _announce(run: Run) -> None:
    catalog = run.catalog
    log.info(
        "%s: %d clips, %d classes, %s (%s). Work folder: %s",
        *(catalog.origin.name, len(catalog.entries), len(catalog.classes)),
        ", ".join(catalog.folds) if catalog.origin.given_split else f"{len(catalog.folds)} folds",
        *(catalog.folding_in_words, run.folder),
    )


def train(
    data: PathLike = "demo",
    config: ConfigLike = "quick",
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
    skip_bad: bool = False,
) -> TrainResults:
    """Cross-validate, resuming whatever is unfinished. Returns `results.json` and `workdir`.

    `folds` picks test folds. `refit` adds a model trained on all the data; with `folds=[]` that
    is the only one. `init_from` fine-tunes a work folder's or a bundle's model with a new head,
    and `code` names the files that hold that model's own parts.
    """
    parts.allow(code)
    settings, overrides = load_config(config, overrides), overrides or {}
    if start := None if init_from is None else StartingModel.load(init_from):
        settings = start.adopt(settings, overrides)
    check_own_parts(settings)

    request = request_for(data, group_by, columns)
    shards = prepare_shards(request, settings.features, cache=cache, skip_bad=skip_bad)
    record = start.record if start else None
    run, shards = _placed(shards, settings, record, workdir, name_of(config), flatten(overrides))
    tested = choose_folds(run.catalog, settings, folds)
    if start:
        start.refuse_seen(run.catalog, tested)
    hosts.on_primary(run.claim)
    _announce(run)

    from lscnet_jax.reporting.report import publish
    from lscnet_jax.training.loop import Trainer

    splits = [run.split(fold) for fold in [*tested, *([None] if refit or not tested else [])]]
    Trainer(run, shards, start.variables if start else None).train(splits)
    return {"workdir": str(run.folder), **hosts.told_by_primary(lambda: publish(run))}
