"""The most accurate preset: LSCNet-19 at full width, with `quick`'s recipe run for longer.

    lscnet train --data esc10 --config best

Expect about 94% over ESC-10's five folds, in 26 minutes on one core.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.model = {"width": 1.0}
    config.train = {"epochs": 120}
    return config
