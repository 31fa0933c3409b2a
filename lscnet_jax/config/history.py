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
CHANGED_PRESETS: Mapping[str, History] = {
    "best": {
        2: {
            "features.window_samples": 2048,
            "features.hop_samples": 1024,
            "features.bands": 64,
            "model.width": 1.0,
            "train.batch_size": 40,
            "train.window_frames": 32,
            "train.min_steps_per_epoch": 40,
            "augment.gain_db": 12.0,
            "augment.colour_db": 5.0,
            "augment.shift_bands": 5.0,
            "augment.mix_probability": 1.0,
        },
    },
}
"""Likewise for presets. Each must differ from the defaults in a setting that was added with it."""


def values_at(version: int, *histories: History) -> dict[str, Value]:
    """The values at `version` of the settings that have changed since."""
    steps = [step for history in histories for step in history.items() if step[0] > version]
    newest_first = sorted(steps, key=lambda step: -step[0])
    return {name: value for _, values in newest_first for name, value in values.items()}
