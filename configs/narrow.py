"""For studies on a CPU: a quarter-width LSCNet-19 and short runs.

    lscnet ablate --study features --data esc10 --config narrow

Mixing and the contrast channel are off, since either could hide a gain from the paper's separation.
Expect about 90% on Mel over ESC-10's five folds, in a minute and a half on one core.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.features = {"pool_stft": True}
    config.model = {"width": 0.25, "tail_width": 1.0, "head_bands": 1, "contrast_channel": False}
    config.train = {"epochs": 24}
    config.augment = {"mixing": "none"}
    return config
