"""How the settings have changed from one format version to the next."""

from collections.abc import Mapping

from lscnet_jax.config.fields import Value

History = Mapping[int, Mapping[str, Value]]

ADDED_SETTINGS: History = {
    2: {
        "features.low_hz": 0.0,
        "features.high_hz": 0.0,
        "model.frequency_channel": False,
        "model.head_bands": 1,
        "model.tail_width": 1.0,
        "model.patch_frames": 1,
        "model.patch_bands": 1,
        "model.bodies": 1,
        "model.level": "absolute",
        "model.tuned_blocks": 0,
        "train.embedded_examples": 1000,
        "augment.overlay_probability": 0.0,
        "train.optimizer": "adam",
        "augment.lowpass_probability": 0.0,
        "augment.function": "none",
    },
}
"""By the format version that brought them: settings, and how models were trained before."""
CHANGED_DEFAULTS: History = {2: {"augment.colour_db": 0.0}}
"""Likewise: settings whose default changed, with the default before."""


def values_at(version: int, *histories: History) -> dict[str, Value]:
    """The values at `version` of the settings that have changed since."""
    steps = [step for history in histories for step in history.items() if step[0] > version]
    newest_first = sorted(steps, key=lambda step: -step[0])
    return {name: value for _, values in newest_first for name, value in values.items()}
