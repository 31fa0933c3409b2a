"""The main job: prepare, train the folds, score them, and write the results."""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any

from lscnet_jax import hosts, trained
from lscnet_jax.config import Config, differences, flatten
from lscnet_jax.errors import ConfigError, DataError
from lscnet_jax.presets import ConfigLike, load_config, name_of
from lscnet_jax.progress import log, some
from lscnet_jax.recognition import trained_on
from lscnet_jax.results import Predictions, summarise
from lscnet_jax.store import files
from lscnet_jax.store.bundle import Member, TrainedModel, encode_arrays
from lscnet_jax.store.catalog import Catalog
from lscnet_jax.store.files import PathLike
from lscnet_jax.store.run import PREDICTIONS, REPORT, RESULTS, Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.workflows.prepare import Columns, prepare
from lscnet_jax.workflows.resuming import continued, default_folder, namesakes

Folds = Iterable[str | int] | str | int | None


def _named_folds(folds: Folds) -> list[str] | None:
    """One fold, several, or the text of `--folds`, as names. None stands for all."""
    if isinstance(folds, str):
        names = [name.strip() for name in folds.split(",")]
        return {"none": [], "all": None}.get(folds.lower(), names)
    if folds is None:
        return None
    return [str(fold) for fold in folds] if isinstance(folds, Iterable) else [str(folds)]


def choose_folds(catalog: Catalog, config: Config, folds: Folds) -> list[str]:
    """The test folds asked for, once the data is known to allow them."""
    if len(catalog.classes) < 2:
        raise DataError(
            f"Training needs two classes or more, and there is only {catalog.classes[0]}."
        )
    asked = _named_folds(folds)
    asked = catalog.test_folds if asked is None else asked
    if unknown := [fold for fold in asked if fold not in catalog.test_folds]:
        raise ConfigError(
            f"There is no fold {unknown[0]} to test on, only {some(catalog.test_folds, 20)}."
        )
    if asked and len(catalog.folds) < 2:
        raise DataError(
            "All clips are in one fold or group, so none can be held out for testing. Give them "
            "several, or train without a score: --folds none."
        )
    if asked and config.train.validation and len(catalog.folds) < 3:
        raise ConfigError(
            "train.validation needs validation clips, and the given split has none."
            if catalog.origin.given_split
            else "train.validation needs three folds or more, and the data has two."
        )
    return [fold for fold in catalog.folds if fold in asked]


def new_run(workdir: PathLike, config: Config, shards: Shards) -> Run:
    source = shards.source | {"shards": str(shards.folder)}
    return Run(files.as_path(workdir), config, shards.catalog, source)


def publish(run: Run) -> dict[str, Any]:
    """Write the results of every fold that has finished, in this job or in any other."""
    from lscnet_jax.reporting.report import predictions_table, render_report

    with files.locked(run.folder / ".results.lock"):
        predictions = Predictions.of(run)
        results = summarise(run, predictions)
        files.write_whole(run.folder / PREDICTIONS, predictions_table(predictions).csv())
        files.write_whole(run.folder / REPORT, render_report(run, predictions, results))
        files.write_whole(run.folder / RESULTS, json.dumps(results, indent=2) + "\n")
    return results


def _adopt(config: Config, model: TrainedModel, overrides: Mapping[str, Any]) -> Config:
    """The settings for fine-tuning: the starting model's features and network."""
    adopted = dataclasses.replace(config, features=model.features, model=model.model)
    config = adopted.override(overrides)
    fixed, asked = (
        {"features": vars(each.features), "model": vars(each.model) | {"dropout": None}}
        for each in (adopted, config)
    )
    if unlike := differences(fixed, asked):
        raise ConfigError(f"--init-from fixes the features and the network: {'; '.join(unlike)}.")
    return config


def _refuse_seen(catalog: Catalog, folds: list[str], start: Member) -> None:
    entries = [catalog.entries[i] for i in catalog.in_folds(folds)]
    if seen := [entry.id for entry in itertools.compress(entries, trained_on(start, entries))]:
        raise DataError(
            f"The starting model was trained on the recordings of {len(seen)} test clips "
            f"({some(seen, 3)}), so their score would be too high. Remove them, or "
            "train without a score: --folds none."
        )


def train(
    data: PathLike = "demo",
    config: ConfigLike = "quick",
    *,
    overrides: Mapping[str, Any] | None = None,
    workdir: PathLike | None = None,
    folds: Folds = None,
    refit: bool = False,
    init_from: PathLike | None = None,
    cache: PathLike | None = None,
    group_by: str | None = None,
    columns: Columns = None,
    skip_bad: bool = False,
) -> dict[str, Any]:
    """Cross-validate, resuming whatever is unfinished. Returns `results.json` and `workdir`.

    `folds` picks test folds. `refit` adds a model trained on all the data; with `folds=[]` that
    is the only one. `init_from` fine-tunes a work folder's or a bundle's model with a new head.
    """
    settings = load_config(config, overrides)
    model = None if init_from is None else trained.load_model(init_from)
    start = model.members[0] if model else None
    if model:
        settings = _adopt(settings, model, overrides or {})
    shards = prepare(
        data, settings, cache=cache, group_by=group_by, columns=columns, skip_bad=skip_bad
    )
    catalog = shards.catalog
    tested = choose_folds(catalog, settings, folds)

    run = new_run(workdir or "runs", settings, shards)
    if model and start:
        _refuse_seen(catalog, tested, start)
        origin = {
            "name": f"{model.card['data']} ({start.name})",
            "checksum": files.digest(encode_arrays(start.variables)),
            "trained_on": sorted(start.seen),
            "sketches": sorted(start.sketches),
        }
        run = dataclasses.replace(run, start=origin)
    name = f"{catalog.origin.name} {name_of(config)}"
    if not workdir:
        run = dataclasses.replace(run, folder=default_folder(name, run.identity()))
    candidates = [run.folder] if workdir or run.folder.exists() else namesakes(name)
    run, shards = continued(run, shards, candidates, flatten(overrides or {}))
    catalog, tested = run.catalog, choose_folds(run.catalog, settings, folds)
    with hosts.together():
        if hosts.is_primary():
            run.claim()
    log.info(
        "%s: %d clips, %d classes, %s (%s). Work folder: %s",
        *(catalog.origin.name, len(catalog.entries), len(catalog.classes)),
        ", ".join(catalog.folds) if catalog.origin.given_split else f"{len(catalog.folds)} folds",
        *(catalog.split_in_words, run.folder),
    )

    from lscnet_jax.training.loop import Trainer

    splits = [run.split(fold) for fold in [*tested, *([None] if refit or not tested else [])]]
    Trainer(run, shards, start.variables if start else None).train(splits)
    with hosts.together():
        results = publish(run) if hosts.is_primary() else None
    return {"workdir": str(run.folder), **hosts.exchange(results)[0]}
