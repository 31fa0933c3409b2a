"""Refusing settings and parts that cannot train, before any time is spent on them."""

import functools
from collections.abc import Iterable

import jax
import numpy as np

from lscnet_jax.config import Config, parts
from lscnet_jax.errors import ConfigError, DataError
from lscnet_jax.store.catalog import Catalog
from lscnet_jax.system.progress import some

Folds = Iterable[str | int] | str | int | None
_TRIAL_WINDOW_FRAMES = 32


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
    if not any(entry.labels for entry in catalog.entries):
        raise DataError("Training needs an example of a class, and no clip has a label.")
    if len(catalog.classes) < 2 and catalog.task == "single":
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


def check_start(config: Config, has_start: bool) -> None:
    if config.model.is_pretrained and not has_start:
        raise ConfigError(f"model.architecture={config.model.architecture} comes with --init-from.")
    if config.model.tuned_blocks and not config.model.is_pretrained:
        raise ConfigError("model.tuned_blocks is for --init-from efficientat.")


def check_own_parts(config: Config) -> None:
    """Trace each of the user's own parts once, on shapes alone."""
    if not config.own_parts():
        return
    from lscnet_jax.features.frontend import front_end
    from lscnet_jax.models import families
    from lscnet_jax.models.blueprint import Blueprint
    from lscnet_jax.models.kernels import Batch
    from lscnet_jax.models.variables import COLLECTIONS
    from lscnet_jax.training.augment import own_augmentation
    from lscnet_jax.training.optimisers import Optimiser

    front_end(config.features)
    window = config.train.window_frames or _TRIAL_WINDOW_FRAMES
    blueprint = Blueprint(config.features, config.model, window, class_count=2)
    shapes, windows = (
        families.shapes_of(blueprint),
        np.zeros((3, *blueprint.window_shape), np.float32),
    )
    if extra := sorted(shapes.keys() - set(COLLECTIONS)):
        raise ConfigError(
            f"{config.model.architecture} has the collection {extra[0]!r}. Keep what it learns in "
            "params, and running statistics in batch_stats."
        )
    in_training = functools.partial(
        families.network_of(blueprint).apply,
        batch=Batch(),
        mutable=["batch_stats"],
        rngs={"dropout": jax.random.key(0)},
    )
    jax.eval_shape(in_training, shapes, windows)
    if config.augment.function != "none":
        augment = functools.partial(own_augmentation, config.augment.function)
        jax.eval_shape(augment, np.int32(0), windows[0])
    with parts.running(f"train.optimizer={config.train.optimizer}"):
        optimiser = Optimiser(config.train.optimizer, shapes["params"])
        params = jax.ShapeDtypeStruct((families.count_parameters(blueprint),), np.float32)
        state = jax.eval_shape(optimiser.initial_state, params)
        jax.eval_shape(optimiser.step, params, params, state, np.float32(0.1))
