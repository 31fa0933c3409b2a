"""A PyTorch twin of `Network`, the peer for training and inference speed.

It covers LSCNet with the default options at any depth and width. Input is NCHW, with time as
height and frequency as width. Submodules carry our names, so weights copy across by path.
"""

import functools
import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lscnet_jax.config import ModelConfig
from lscnet_jax.models.levels import RANGE_DB
from lscnet_jax.models.lscnet import widths_of

_NEPERS_PER_DB = math.log(10) / 10


def _mean_pool(x: Tensor, factors: tuple[int, int]) -> Tensor:
    if factors == (1, 1):
        return x
    time, frequency = -x.shape[2] % factors[0], -x.shape[3] % factors[1]
    if time or frequency:
        x = F.pad(x, (0, frequency, 0, time), mode="replicate")
    return F.avg_pool2d(x, factors)


def _upsample(x: Tensor, factors: tuple[int, int], like: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=factors)[:, :, : like.shape[2], : like.shape[3]]


class ConvNormRelu(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.norm(self.conv(x)), inplace=True)


class ConvGroup(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = ConvNormRelu(inputs, outputs)
        self.second = ConvNormRelu(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool2d(self.second(self.first(x)), 2, ceil_mode=True)


class FrequencySelfCalibration(nn.Module):
    def __init__(self, channels: int, config: ModelConfig) -> None:
        super().__init__()
        hidden = max(channels // config.gate_reduction, 1)
        self.factors = (1, config.calibration_ratio)
        self.context = nn.Conv2d(channels, channels, 3, padding=1)
        self.main = nn.Conv2d(channels, channels, 3, padding=1)
        self.squeeze = nn.Linear(channels, hidden, bias=False)
        self.excite = nn.Linear(hidden, channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x1 = x + _upsample(self.context(_mean_pool(x, self.factors)), self.factors, like=x)
        gate = torch.sigmoid(self.excite(F.relu(self.squeeze(x1.mean((2, 3))))))
        return self.main(x) * gate[:, :, None, None]


class LSCNet(nn.ModuleDict):
    def __init__(self, config: ModelConfig, input_channels: int) -> None:
        super().__init__()
        self.groups, widths = config.groups, widths_of(config)
        for i, channels in enumerate(widths.groups):
            self[f"group{i}"] = ConvGroup((input_channels, *widths.groups)[i], channels)
        for i, channels in enumerate(reversed(widths.groups)):
            if i > 0:
                self[f"link{i}"] = ConvNormRelu(widths.groups[-i], channels)
            self[f"fsc{i}"] = FrequencySelfCalibration(channels, config)
            self[f"fsc{i}_norm"] = nn.BatchNorm2d(channels)
            self[f"branch{i}"] = ConvNormRelu(channels, widths.branch, 1)
        self["fuse"] = ConvNormRelu(self.groups * widths.branch, widths.fused)
        self["embed"] = ConvNormRelu(widths.fused, widths.embedding, 1)

    def forward(self, x: Tensor) -> Tensor:
        groups, scales = [], []
        for i in range(self.groups):
            x = self[f"group{i}"](x)
            groups.append(x)
        for i, mirror in enumerate(groups[::-1]):
            if i > 0:
                x = _upsample(self[f"link{i}"](x), (2, 2), like=mirror) + mirror
            x = F.relu(self[f"fsc{i}_norm"](self[f"fsc{i}"](x)), inplace=True)
            scales.append(self[f"branch{i}"](_mean_pool(x, (2**i, 2**i))))
        return self["embed"](self["fuse"](torch.cat(scales, 1)))


_OPTIONS = {
    "architecture": "lscnet",
    "calibration": "frequency",
    "level": "relative",
    "links": True,
    "fusion": True,
    "contrast_channel": True,
    "patch_frames": 1,
    "patch_bands": 1,
    "bodies": 1,
}


class Twin(nn.Module):
    """Features in dB, shaped (batch, channel, time, frequency), to logits."""

    mean: Tensor
    scale: Tensor

    def __init__(self, config: ModelConfig, classes: int, bands: int, input_channels: int) -> None:
        super().__init__()
        if any(getattr(config, name) != value for name, value in _OPTIONS.items()):
            raise ValueError("The twin covers only LSCNet with the default options.")
        self.register_buffer("mean", torch.zeros(input_channels))
        self.register_buffer("scale", torch.ones(input_channels))
        self.body = LSCNet(config, 2 * input_channels)
        self.dropout = nn.Dropout(config.dropout)
        cells = math.ceil(bands / 2**config.groups)
        self.cells_a_band = math.ceil(cells / config.head_bands)
        head_bands = math.ceil(cells / self.cells_a_band)
        self.head = nn.Linear(head_bands * widths_of(config).embedding, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = (x - x.amax((1, 2, 3), keepdim=True)) * _NEPERS_PER_DB
        x = torch.log(x.exp() + 10 ** (-RANGE_DB / 10)) / _NEPERS_PER_DB
        x = (x - self.mean[:, None, None]) / self.scale[:, None, None]
        x = torch.cat([x, 2 * torch.tanh(3 * (x - x.mean(2, keepdim=True)))], 1)
        x = x.contiguous(memory_format=torch.channels_last)
        by_band = _mean_pool(self.body(x), (1, self.cells_a_band)).mean(2)
        return self.head(self.dropout(by_band.transpose(1, 2).flatten(1)))


def load_flax(twin: Twin, variables: Mapping[str, Any]) -> None:
    """Copy the variables of a `Network` into its twin."""
    state = {name: variables["normalisation"][name] for name in ("mean", "scale")}
    for name, module in twin.named_modules():
        if not isinstance(module, nn.Conv2d | nn.Linear | nn.BatchNorm2d):
            continue
        path = name.removesuffix(".conv").split(".")
        params = functools.reduce(operator.getitem, path, variables["params"])
        if isinstance(module, nn.BatchNorm2d):
            stats = functools.reduce(operator.getitem, path, variables["batch_stats"])
            values = {
                "weight": params["scale"],
                "running_mean": stats["mean"],
                "running_var": stats["variance"],
                "num_batches_tracked": 0,
            }
        else:
            order = (3, 2, 0, 1) if isinstance(module, nn.Conv2d) else (1, 0)
            values = {"weight": np.transpose(params["kernel"], order)}
        if "bias" in params:
            values["bias"] = params["bias"]
        state |= {f"{name}.{key}": value for key, value in values.items()}
    twin.load_state_dict({key: torch.from_numpy(np.array(value)) for key, value in state.items()})
