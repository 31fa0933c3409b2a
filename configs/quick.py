"""The default: a narrow LSCNet-19 on short crops. Its settings are the defaults of every field.

lscnet train --data esc10

Expect about 93% over ESC-10's five folds, in 3 minutes on two cores, and about 75% over
UrbanSound8K's folds 1, 2 and 10 alone.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict()
