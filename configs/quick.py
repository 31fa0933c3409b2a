"""The default: a narrow LSCNet-19 on short crops. Its settings are the defaults of every field.

lscnet train --data esc10

Expect about 93% over ESC-10's five folds, in a few minutes on two cores, and 83% over those of a
16 kHz copy of ESC-50. docs/results.md has the figures.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict()
