"""Choosing the window and the length of training from the data. What the user has set stands."""

import math
from collections.abc import Collection

import numpy as np

from lscnet_jax.config import Config, FeatureConfig, flatten
from lscnet_jax.config.fields import Value
from lscnet_jax.preparation.fitting import CHOSEN
from lscnet_jax.store.catalog import Catalog
from lscnet_jax.store.run import task_name_of
from lscnet_jax.tasks.task import task_named

_FINE_HOP_S = 0.025
_FIELD_STEPS = (1200, 5000)  # For four classes, and at most.
# Each clip has a bed of its own, and its labels are doubt enough.
_FOR_SOUNDSCAPES: dict[str, Value] = {
    "augment.overlay_probability": 0.2,
    "model.dropout": 0.1,
    "train.label_smoothing": 0.0,
    "train.balance_classes": False,
}


def _from_scratch(config: Config, catalog: Catalog, is_timed: bool) -> dict[str, Value]:
    chosen: dict[str, Value] = {}
    if config.features.frame_seconds < _FINE_HOP_S:
        chosen |= {
            "train.window_frames": 128 if is_timed else 64,
            "train.batch_size": 16 if is_timed else 20,
        }
    if config.features.low_hz:  # Calls differ in pitch and pace by less than other sounds do.
        chosen |= {
            "model.frequency_channel": True,
            "augment.shift_bands": 1.0,
            "augment.stretch": 0.1,
            "augment.colour_db": 0.0,
            "augment.lowpass_probability": 0.0,
        }
    if is_timed:
        steps = min(_FIELD_STEPS[0] * max(len(catalog.classes) / 4, 1) ** 0.5, _FIELD_STEPS[1])
        chosen["train.min_steps_per_epoch"] = math.ceil(steps / Config().train.epochs)
        chosen |= {"model.tail_width": 1.0, "model.head_bands": 1}
    return chosen


def _pretrained_window_s(catalog: Catalog, frame_s: float, is_timed: bool) -> int:
    """A whole clip, unless sounds are to be found in time."""
    if lengths_s := [e.end_s - e.start_s for entry in catalog.entries for e in entry.events or ()]:
        return 1 if np.median(lengths_s) < 0.5 else 2
    if is_timed and not catalog.has_soundscapes:
        return 2
    return min(max(round(np.median(catalog.frames) * frame_s), 1), 5)


def _pretrained(config: Config, catalog: Catalog, is_timed: bool) -> dict[str, Value]:
    frame_s = config.features.frame_seconds
    chosen: dict[str, Value] = {
        "train.window_frames": round(_pretrained_window_s(catalog, frame_s, is_timed) / frame_s),
    }
    if is_timed:
        chosen["train.embedded_examples"] = min(max(4000, 8 * len(catalog.entries)), 200_000)
    else:
        chosen["train.embedded_examples"] = min(2 * len(catalog.entries), 500)
    if config.model.tuned_blocks:
        chosen |= {"train.learning_rate": 3e-4, "train.epochs": 10, "train.batch_size": 16}
    elif not is_timed:  # The network has had its own augmentation, but not for other rates.
        chosen |= {
            "augment.lowpass_probability": 1.0,
            "augment.mixing": "none",
            "augment.stretch": 0.0,
            "augment.shift_bands": 0.0,
            "augment.colour_db": 0.0,
        }
    return chosen


def fitted(
    config: Config, features: FeatureConfig, catalog: Catalog, given: Collection[str]
) -> tuple[Config, list[str]]:
    """The settings for data that was prepared with `features`, and the choices in words."""
    before, config = (
        config,
        config.override({"features": {name: getattr(features, name) for name in CHOSEN}}),
    )
    is_timed = task_named(task_name_of(config, catalog)).IS_TIMED
    choices = (_pretrained if config.model.is_pretrained else _from_scratch)(
        config, catalog, is_timed
    )
    if catalog.has_soundscapes:
        choices |= _FOR_SOUNDSCAPES
    config = config.override({name: value for name, value in choices.items() if name not in given})
    old = flatten(before.to_dict())
    return config, [
        f"{name}={value}" for name, value in flatten(config.to_dict()).items() if value != old[name]
    ]
