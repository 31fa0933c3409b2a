"""Finding a trained model: in a work folder, in a bundle, or shipped with the package."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from lscnet_jax.errors import ConfigError, StoreError
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.evaluation.results import accuracy_over, scope_of
from lscnet_jax.inference import audioset
from lscnet_jax.store.bundle import CARD, WEIGHTS, Card, TrainedModel, read_bundle
from lscnet_jax.store.run import RUN, Run, Split
from lscnet_jax.system.files import PathLike, as_path
from lscnet_jax.tasks.familiarity import limit_without_folds

BUNDLED = "bundled"


def is_bundled(path: PathLike | None) -> bool:
    return path is None or (os.fspath(path) == BUNDLED and not Path(BUNDLED).exists())


def model_of(run: Run, splits: Sequence[Split], *, without: str | None = None) -> TrainedModel:
    """Some of a run's models as an ensemble, with a rule fitted on all folds but `without`."""
    predictions, origin = OutOfFold.of(run), run.catalog.origin
    card = Card(
        origin.name,
        origin.licence,
        origin.credit,
        origin.synthetic,
        len(run.catalog.entries),
        scope_of(run.catalog, list(predictions.by_fold)),
        predictions.accuracy() if predictions.by_fold else None,
        accuracy_over(run.catalog),
        predictions.fold_accuracies(),
        run.start.name if run.start else None,
        {k: v for k, v in run.config.to_dict().items() if k in ("train", "augment")},
    )
    members = [run.member(split) for split in splits]
    rule, references = predictions.rule(without), members[0].references
    if rule.unknown_distance is None and references is not None:
        rule = dataclasses.replace(rule, unknown_distance=limit_without_folds(references))
    return TrainedModel(run.blueprint, run.catalog.classes, members, rule, card)


def finished_splits(run: Run) -> list[Split]:
    """The refit first, if there is one, then the finished folds."""
    splits = [s for s in map(run.split, [None, *run.catalog.test_folds]) if run.outcome(s).exists()]
    if not splits:
        raise StoreError(f"No model in {run.folder} has finished. Run its train command again.")
    return splits


def load_model(
    path: PathLike | None,
    *,
    fold: str | None = None,
    every: bool = False,
    cache: PathLike | None = None,
) -> TrainedModel:
    """A bundle, or of a work folder the refit or else the folds' ensemble.

    `fold` picks the model that was tested on that fold, and `every` all the folder's models.
    """
    if path is not None and audioset.is_tagger(path):
        if fold is not None:
            raise ConfigError(f"--fold needs a work folder, and {path} is none.")
        return audioset.load_tagger(path, cache)
    folder = as_path(
        Path(__file__).parents[1] / BUNDLED if path is None or is_bundled(path) else path
    )
    folder = folder.parent if folder.name in (CARD, WEIGHTS, RUN) else folder
    if folder.is_dir() and (folder / RUN).exists():
        run = Run.open(folder)
        if fold is None:
            splits = finished_splits(run)
            return model_of(run, splits if every or splits[0].test else splits[:1])
        if fold not in (finished := run.finished_folds()):
            raise ConfigError(f"{folder} has no finished fold {fold}, only {', '.join(finished)}.")
        return model_of(run, [run.split(fold)], without=fold)
    if not folder.is_dir() or not (folder / CARD).exists():
        raise StoreError(
            f"{folder} is neither a work folder nor a bundle: it has no {RUN} or {CARD}."
        )
    if fold is not None:
        raise ConfigError(f"--fold needs a work folder, and {folder} is a bundle.")
    return read_bundle(folder)
