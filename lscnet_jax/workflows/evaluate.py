"""Scoring a trained model again: on its own folds, or on other data."""

import dataclasses
import itertools

import numpy as np

from lscnet_jax.config import parts
from lscnet_jax.datasets.clips import Dataset
from lscnet_jax.errors import ConfigError, DataError, StoreError
from lscnet_jax.evaluation.detections import score_heard
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.evaluation.results import EventResults, OtherDataResults, RunResults, summarise
from lscnet_jax.inference.annotated import hear, was_heard
from lscnet_jax.inference.classifier import Classifier
from lscnet_jax.inference.loading import load_model
from lscnet_jax.inference.other_data import score_other_data
from lscnet_jax.preparation.inspection import refuse_bad_clips
from lscnet_jax.preparation.preparing import Data, shards_of_run
from lscnet_jax.preparation.requests import Columns, Paths, read_annotated, request_for
from lscnet_jax.store.bundle import TrainedModel
from lscnet_jax.store.run import Run
from lscnet_jax.system.files import PathLike, as_path


def _on_own_folds(run: Run, cache: PathLike | None) -> RunResults:
    from lscnet_jax.training.finished import final_variables, over_shards, score_folds

    if not (folds := run.finished_folds()):
        raise StoreError(f"No fold in {run.folder} has finished. Train one, or give --data.")
    shards = shards_of_run(run, cache)
    by_fold = {
        fold: score_folds(
            run, over_shards(run, shards, final_variables(run, run.split(fold))), [fold]
        )
        for fold in folds
    }
    return summarise(run, dataclasses.replace(OutOfFold.of(run, folds), by_fold=by_fold))


def _on_events(model: TrainedModel, dataset: Dataset, skip_bad: bool) -> EventResults:
    """The events that `predict --timeline` gives, in the recordings that are new to the model."""
    is_old = np.any([was_heard(each.history, dataset.clips) for each in model.members], axis=0)
    new = [
        clip
        for clip, old in zip(dataset.clips, is_old, strict=True)
        if not old and clip.events is not None
    ]
    if not new:
        raise DataError(
            "The model was trained or tuned on all these recordings, so their score would be too "
            "high. A work folder's results.json has its own out-of-fold scores."
        )
    hearing = hear(Classifier(model), dataset, new)
    if not skip_bad or not hearing.recordings:
        refuse_bad_clips(hearing.errors)
    return {
        "scope": f"{dataset.origin.name}, scored by a model of {model.card.data}",
        **score_heard(hearing.recordings, [model.rule] * len(hearing.recordings), model.classes),
        "trained_on": [clip.id for clip in itertools.compress(dataset.clips, is_old)],
        "unknown_classes": dict(hearing.unknown_classes),
        "skipped": hearing.errors,
    }


def evaluate(
    workdir: PathLike,
    data: Paths | None = None,
    *,
    events: bool = False,
    code: parts.Code = None,
    cache: PathLike | None = None,
    columns: Columns = None,
    task: str | None = None,
    skip_bad: bool = False,
) -> RunResults | OtherDataResults | EventResults:
    """Score a work folder's folds again, or any model on other `data`: its clips, or its `events`.

    Other data is matched by class name. No clip is scored by a model that was trained on it.
    """
    parts.allow(code)
    if data is None:
        if events:
            raise ConfigError("--events needs annotated recordings as --data.")
        return _on_own_folds(Run.open(as_path(workdir)), cache)
    model, request = (
        load_model(workdir, every=not events, cache=cache),
        request_for(data, columns=columns, task=task),
    )
    if events:
        return _on_events(model, read_annotated(request, cache), skip_bad)
    source = Data(request, cache, skip_bad)
    if (
        not (task or source.is_prepared)
        and source.dataset.task == "events"
        and model.rule.task.IS_EXCLUSIVE
    ):
        source = Data(
            dataclasses.replace(request, task="single"), cache, skip_bad
        )  # A clip an event.
    return score_other_data(model, source.shards(model.blueprint.features))
