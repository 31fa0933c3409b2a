"""LSCNet (the paper's Fig. 3 and Table 1) and its control SCNet, as bodies."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp

from lscnet_jax.config import ModelConfig
from lscnet_jax.models import kernels
from lscnet_jax.models.blocks import (
    BatchNorm,
    ConvGroup,
    ConvNorm,
    FrequencySelfCalibration,
    LinearConv,
    SelfCalibratedConv,
)
from lscnet_jax.models.kernels import Batch, Image


class Widths(NamedTuple):
    """Channel counts of the groups, of each branch into the fusion, after it, and at the end."""

    groups: tuple[int, ...]
    branch: int
    fused: int
    embedding: int


# The paper gives parameter counts (Table 2) but no widths. These meet the counts at 10 classes.
_FULL_WIDTHS = {
    ("lscnet", 2): Widths((48, 96), 48, 128, 160),
    ("lscnet", 3): Widths((32, 64, 128), 32, 96, 128),
    ("lscnet", 4): Widths((32, 64, 96, 128), 32, 96, 128),
    ("scnet", 2): Widths((48, 128), 0, 0, 128),
    ("scnet", 3): Widths((32, 64, 160), 0, 0, 160),
    ("scnet", 4): Widths((32, 64, 128, 160), 0, 0, 160),
}


def widths_of(config: ModelConfig) -> Widths:
    """The widths for a depth, scaled by `config.width`. Groups past the fourth repeat it."""
    full = _FULL_WIDTHS[config.architecture, min(config.groups, 4)]
    groups = full.groups + full.groups[-1:] * (config.groups - len(full.groups))

    def scaled(channels: float) -> int:
        return max(2 * round(channels * config.width / 2), 2)

    tail = (scaled(channels * config.tail_width) for channels in full[1:])
    return Widths(tuple(map(scaled, groups)), *tail)


class LSCNet(nn.Module):
    """Convolution groups, then FSC blocks joined to them by long-distance links, then fusion."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: Image, batch: Batch | None) -> Image:
        config, widths = self.config, widths_of(self.config)
        groups = []
        for i, channels in enumerate(widths.groups):
            x = ConvGroup(channels, name=f"group{i}")(x, batch)
            groups.append(x)

        scales = []
        for i in range(config.groups):
            if i > 0:  # Eq. 20: the last block's output meets its mirror group's.
                mirror = groups[-1 - i]
                x = ConvNorm(mirror.shape[-1], name=f"link{i}")(x, batch)
                x = kernels.upsample(x, (2, 2), like=mirror)
                x = x + mirror if config.links else x
            x = self._calibration(f"fsc{i}")(x)
            x = BatchNorm(x.shape[-1], name=f"fsc{i}_norm")(x, batch)
            if config.fusion or i == config.groups - 1:
                pooled = kernels.mean_pool(x, (2**i, 2**i))
                scales.append(ConvNorm(widths.branch, 1, name=f"branch{i}")(pooled, batch))

        x = ConvNorm(widths.fused, name="fuse")(jnp.concatenate(scales, -1), batch)
        return ConvNorm(widths.embedding, 1, name="embed")(x, batch)

    @nn.nowrap
    def _calibration(self, name: str) -> nn.Module:
        ratio = self.config.calibration_ratio
        if self.config.calibration == "none":
            return LinearConv(name=name)
        factors = (1, ratio) if self.config.calibration == "frequency" else (ratio, 1)
        return FrequencySelfCalibration(factors, self.config.gate_reduction, name=name)


class SCNet(nn.Module):
    """The control: a self-calibrated convolution after each group, with no links or fusion."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: Image, batch: Batch | None) -> Image:
        widths = widths_of(self.config)
        for i, channels in enumerate(widths.groups):
            x = ConvGroup(channels, name=f"group{i}")(x, batch)
            x = SelfCalibratedConv(name=f"sc{i}")(x, batch)
        return ConvNorm(widths.embedding, name="embed")(x, batch)
