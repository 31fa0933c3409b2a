"""Scoring a trained model again: on its own folds, or on other data."""

import dataclasses

from lscnet_jax.config import parts
from lscnet_jax.errors import StoreError
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.evaluation.results import OtherDataResults, RunResults, summarise
from lscnet_jax.inference.loading import load_model
from lscnet_jax.inference.other_data import score_other_data
from lscnet_jax.preparation.preparing import Columns, prepare_shards, request_for, shards_of_run
from lscnet_jax.store.run import Run
from lscnet_jax.system.files import PathLike, as_path


def _on_own_folds(run: Run, cache: PathLike | None) -> RunResults:
    from lscnet_jax.training.finished import final_variables, score_folds

    if not (folds := run.finished_folds()):
        raise StoreError(f"No fold in {run.folder} has finished. Train one, or give --data.")
    shards = shards_of_run(run, cache)
    by_fold = {
        fold: score_folds(run, shards, final_variables(run, run.split(fold)), [fold])
        for fold in folds
    }
    return summarise(run, dataclasses.replace(OutOfFold.of(run, folds), by_fold=by_fold))


def evaluate(
    workdir: PathLike,
    data: PathLike | None = None,
    *,
    code: parts.Code = None,
    cache: PathLike | None = None,
    columns: Columns = None,
    skip_bad: bool = False,
) -> RunResults | OtherDataResults:
    """Score a work folder's folds again, or any model on other `data`.

    Other data is matched by class name. No clip is scored by a model that was trained on it.
    """
    parts.allow(code)
    if data is None:
        return _on_own_folds(Run.open(as_path(workdir)), cache)
    model, request = load_model(workdir, every=True), request_for(data, columns=columns)
    shards = prepare_shards(request, model.blueprint.features, cache=cache, skip_bad=skip_bad)
    return score_other_data(model, shards)
