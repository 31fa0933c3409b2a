"""Scoring a trained model again: on its own folds, or on other data."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lscnet_jax import metrics, trained
from lscnet_jax.config import Config
from lscnet_jax.errors import DataError, StoreError
from lscnet_jax.progress import some
from lscnet_jax.recognition import trained_on
from lscnet_jax.results import Predictions, summarise
from lscnet_jax.scoring import Scorer
from lscnet_jax.store.bundle import Member, TrainedModel
from lscnet_jax.store.changes import describe_changes, positions_in
from lscnet_jax.store.files import PathLike, as_path
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.workflows.prepare import Columns, is_prepared, prepare


def _shards_of(run: Run, cache: PathLike | None) -> Shards:
    """The shards that a run was trained on, prepared again if they are gone."""
    if is_prepared(run.source["shards"]):
        shards = prepare(run.source["shards"], run.config, cache=cache)
    else:
        reading = {key: run.source.get(key) for key in ("group_by", "columns")}
        shards = prepare(run.source["data"], run.config, cache=cache, skip_bad=True, **reading)
    if (positions := positions_in(shards.catalog, run.catalog)) is None:
        changes = "; ".join(describe_changes(run.catalog, shards.catalog))
        raise DataError(
            f"The data has changed since {run.folder} was trained: {changes}. To score the data "
            "as it is now, pass it as --data."
        )
    return shards.rearranged(positions, [entry.fold for entry in run.catalog.entries])


def _on_own_folds(run: Run, cache: PathLike | None) -> dict[str, Any]:
    from lscnet_jax.training.fold import final_variables, score_folds

    if not (folds := run.finished_folds()):
        raise StoreError(f"No fold in {run.folder} has finished. Train one, or give --data.")
    shards = _shards_of(run, cache)
    by_fold = {
        fold: score_folds(run, shards, final_variables(run, run.split(fold)), [fold])
        for fold in folds
    }
    return summarise(run, dataclasses.replace(Predictions.of(run, folds), by_fold=by_fold))


def _match_classes(theirs: Sequence[str], ours: Sequence[str]) -> list[int]:
    """Our number for each of their classes, or -1. Case and word separators may differ."""

    def loose(name: str) -> str:
        return re.sub(r"[\s_-]+", " ", name.casefold())

    counts = Counter(map(loose, ours))
    numbers = {loose(name): i for i, name in enumerate(ours) if counts[loose(name)] == 1}
    exact = {name: i for i, name in enumerate(ours)}
    return [exact.get(name, numbers.get(loose(name), -1)) for name in theirs]


def _fair_members(members: Sequence[Member], saw_clip: np.ndarray) -> tuple[int, ...]:
    """The members that may score a clip: the refit, else the folds that never saw its audio."""
    fair = tuple(np.flatnonzero(~saw_clip).tolist())
    return fair[:1] if fair and members[fair[0]].name == "refit" else fair


def _on_other_data(model: TrainedModel, shards: Shards) -> dict[str, Any]:
    catalog = shards.catalog
    numbers = _match_classes(catalog.classes, model.classes)
    labels = np.array(numbers)[catalog.labels]
    if max(numbers) < 0:
        raise DataError(
            f"None of the classes of {catalog.origin.name} ({some(catalog.classes)}) is known to "
            f"the model ({some(model.classes)})."
        )
    saw = np.stack([trained_on(member, catalog.entries) for member in model.members], axis=1)
    by_members = defaultdict(list)
    for clip in np.flatnonzero(labels >= 0):
        by_members[_fair_members(model.members, saw[clip])].append(clip)
    seen = by_members.pop((), [])
    if not by_members:
        raise DataError(
            "The model was trained on the recordings of all these clips: none can be scored."
        )

    probabilities = []
    for members, clips in by_members.items():
        scorer = Scorer(dataclasses.replace(model, members=[model.members[i] for i in members]))
        probabilities.append(scorer.score_shards(shards, np.array(clips)))
    scored = np.concatenate(list(by_members.values()))
    guesses = metrics.predicted(np.concatenate(probabilities), model.classes)
    unknown = Counter(catalog.classes[label] for label in catalog.labels[labels < 0])
    return {
        "scope": f"{catalog.origin.name}, scored by a model of {model.card['data']}",
        "synthetic": catalog.origin.synthetic,
        **metrics.score(labels[scored], guesses, model.classes),
        "trained_on": [catalog.entries[clip].id for clip in seen],
        "unknown_classes": dict(unknown),
        "skipped": catalog.skipped,
    }


def evaluate(
    workdir: PathLike,
    data: PathLike | None = None,
    *,
    cache: PathLike | None = None,
    columns: Columns = None,
    skip_bad: bool = False,
) -> dict[str, Any]:
    """Score a work folder's folds again, or any model on other `data`.

    Other data is matched by class name. No clip is scored by a model that was trained on it.
    """
    if data is None:
        return _on_own_folds(Run.open(as_path(workdir)), cache)
    model = trained.load_model(workdir, every=True)
    shards = prepare(data, Config(model.features), cache=cache, columns=columns, skip_bad=skip_bad)
    return _on_other_data(model, shards)
