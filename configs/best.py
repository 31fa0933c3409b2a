"""LSCNet-19 at full width, trained longer and augmented harder. The bundled model's recipe.

    lscnet train --data esc10 --config best

ESC-10's five folds take half an hour on one core. docs/results.md has the scores.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.model = {"width": 1.0, "tail_width": 1.0, "head_bands": 1}
    config.train = {"epochs": 60, "min_steps_per_epoch": 40}
    config.augment = {
        "gain_db": 12.0,
        "colour_db": 5.0,
        "stretch": 0.4,
        "shift_bands": 5.0,
        "mix_probability": 1.0,
    }
    return config
