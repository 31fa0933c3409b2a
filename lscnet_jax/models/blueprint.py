"""All that fixes a network and its input, short of the weights. Holding one loads no JAX."""

import math
from dataclasses import dataclass

from lscnet_jax.config import FeatureConfig, ModelConfig
from lscnet_jax.config.sections import TAGGER


@dataclass(frozen=True)
class Blueprint:
    features: FeatureConfig
    model: ModelConfig
    window_frames: int
    class_count: int
    is_timed: bool = False

    @property
    def window_shape(self) -> tuple[int, int, int]:
        return self.window_frames, *self.features.frame_shape

    @property
    def window_s(self) -> float:
        return self.window_frames * self.features.frame_seconds

    @property
    def least_frames(self) -> int:
        """Silence brings a clip to this length: repeated end to end, a bark is a gobble."""
        return self.window_frames // 2 if self.model.architecture == TAGGER else 0

    @property
    def initial_bias(self) -> float:
        """Of the last layer. Under a sigmoid, most classes are absent from any window."""
        return -math.log(self.class_count) if self.is_timed else 0.0

    @property
    def ignores_gain(self) -> bool:
        return self.model.level == "relative"
