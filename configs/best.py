"""The default: a narrow LSCNet-19 on short crops. Its settings are the defaults of every field.

lscnet train --data esc10
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict()
