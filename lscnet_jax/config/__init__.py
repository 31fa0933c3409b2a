"""Settings, presets, a run's stable identity, and the researcher's own parts."""

from lscnet_jax.config.sections import (
    MEL_INPUTS,
    STFT_INPUTS,
    AugmentConfig,
    FeatureConfig,
    ModelConfig,
    RuntimeConfig,
    TrainConfig,
)
from lscnet_jax.config.settings import Config, agreeing, differences, flatten

__all__ = [
    "MEL_INPUTS",
    "STFT_INPUTS",
    "AugmentConfig",
    "Config",
    "FeatureConfig",
    "ModelConfig",
    "RuntimeConfig",
    "TrainConfig",
    "agreeing",
    "differences",
    "flatten",
]
