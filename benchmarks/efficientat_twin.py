"""A PyTorch twin of `EfficientAT`, the peer for embedding speed.

Input is NCHW, with time as height and frequency as width. BatchNorm is folded, as in ours.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lscnet_jax.models.efficientat.architecture import BlockShape, block_shapes
from lscnet_jax.models.efficientat.weights import Layer


def _convolution(layer: Layer, stride: int = 1, *, depthwise: bool = False) -> nn.Conv2d:
    """A dense layer becomes a 1x1 convolution."""
    kernel = np.array(layer["kernel"], ndmin=4)
    size, _, inputs, outputs = kernel.shape
    groups = outputs if depthwise else 1
    module = nn.Conv2d(inputs * groups, outputs, size, stride, size // 2, groups=groups)
    weight = torch.tensor(kernel).permute(3, 2, 0, 1)
    module.load_state_dict({"weight": weight, "bias": torch.tensor(layer["bias"])})
    return module


class Gate(nn.Module):
    def __init__(self, layers: Mapping[str, Layer]) -> None:
        super().__init__()
        squeeze, excite = _convolution(layers["squeeze"]), _convolution(layers["excite"])
        self.gains = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(inplace=True), excite, nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gains(x)


class Block(nn.Module):
    def __init__(self, layers: Mapping[str, Layer], shape: BlockShape) -> None:
        super().__init__()
        activation = (nn.Hardswish if shape.hard_swish else nn.ReLU)(inplace=True)
        steps = [_convolution(layers["expand"]), activation] if "expand" in layers else []
        steps += [_convolution(layers["depthwise"], shape.stride, depthwise=True), activation]
        steps += [Gate(layers)] if shape.gated else []
        self.steps = nn.Sequential(*steps, _convolution(layers["project"]))
        self.is_residual = shape.stride == 1 and steps[0].in_channels == shape.outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + self.steps(x) if self.is_residual else self.steps(x)


def twin_of(layers: Mapping[str, Any], width: float) -> nn.Sequential:
    """Spectrograms to embeddings."""
    shapes = block_shapes(width)
    return nn.Sequential(
        nn.Sequential(_convolution(layers["stem"], 2), nn.Hardswish(inplace=True)),
        *(Block(layers[f"block{number}"], shape) for number, shape in enumerate(shapes, 1)),
        nn.Sequential(_convolution(layers["last"]), nn.Hardswish(inplace=True)),
        nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    ).eval()
