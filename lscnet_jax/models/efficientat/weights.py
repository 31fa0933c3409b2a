"""The makers' state dict as Flax parameters, with each BatchNorm folded into its convolution."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from lscnet_jax.errors import StoreError
from lscnet_jax.models.efficientat import architecture
from lscnet_jax.models.efficientat.architecture import BlockShape
from lscnet_jax.models.efficientat.torch_file import Tensors, open_tensors

Layer = dict[str, np.ndarray]
WIDTHS = (0.1, 0.2, 0.4, 0.5, 1.0, 2.0, 3.0, 4.0)
"""Those that the makers publish."""
_NORM_EPSILON = 1e-3


class Pretrained(NamedTuple):
    width: float
    network: dict[str, Layer | dict[str, Layer]]
    """The "params" of `EfficientAT(width)`."""
    head: dict[str, Layer]
    """The "params" of `AudioSetHead(width)`."""


def _convolution(tensors: Tensors, name: str, size: int, inputs: int, outputs: int) -> Layer:
    scale, shift, mean, variance = (
        tensors.read(f"{name}.1.{part}", (outputs,)).astype(np.float64)
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    gain = scale / np.sqrt(np.maximum(variance, 0) + _NORM_EPSILON)
    # Theirs is (outputs, inputs, frequency, time).
    kernel = tensors.read(f"{name}.0.weight", (outputs, inputs, size, size)).transpose(3, 2, 1, 0)
    return {
        "kernel": np.ascontiguousarray(kernel * gain, np.float32),
        "bias": (shift - mean * gain).astype(np.float32),
    }


def _dense(tensors: Tensors, name: str, inputs: int, outputs: int) -> Layer:
    return {
        "kernel": np.ascontiguousarray(tensors.read(f"{name}.weight", (outputs, inputs)).T),
        "bias": tensors.read(f"{name}.bias", (outputs,)),
    }


def _block(tensors: Tensors, name: str, inputs: int, shape: BlockShape) -> dict[str, Layer]:
    names = (f"{name}.block.{position}" for position in range(4))
    expanded, layers = shape.expanded, {}
    if expanded != inputs:
        layers["expand"] = _convolution(tensors, next(names), 1, inputs, expanded)
    layers["depthwise"] = _convolution(tensors, next(names), shape.size, 1, expanded)
    if shape.gated:
        gate, squeezed = f"{next(names)}.conc_se_layers.0", architecture.gate_channels(expanded)
        layers["squeeze"] = _dense(tensors, f"{gate}.fc1", expanded, squeezed)
        layers["excite"] = _dense(tensors, f"{gate}.fc2", squeezed, expanded)
    layers["project"] = _convolution(tensors, next(names), 1, expanded, shape.outputs)
    return layers


def _width_of(tensors: Tensors, path: Path) -> float:
    for width in WIDTHS:
        if tensors.shape("features.16.1.weight") == (architecture.embedding_size(width),):
            return width
    raise StoreError(
        f"Cannot read weights from {path}: it is another network's. Give one of EfficientAT's "
        "MobileNets, such as mn04_as_mAP_432.pt or mn10_as_mAP_471.pt."
    )


def read_pretrained(path: Path) -> Pretrained:
    """Raises StoreError for anything but a whole state dict of an AudioSet MobileNet."""
    with open_tensors(path) as tensors:
        width = _width_of(tensors, path)
        channels = architecture.stem_channels(width)
        network: dict[str, Layer | dict[str, Layer]] = {
            "stem": _convolution(tensors, "features.0", 3, 1, channels)
        }
        for number, shape in enumerate(architecture.block_shapes(width), 1):
            network[f"block{number}"] = _block(tensors, f"features.{number}", channels, shape)
            channels = shape.outputs
        embedding, hidden = architecture.embedding_size(width), architecture.hidden_size(width)
        network["last"] = _convolution(tensors, "features.16", 1, channels, embedding)
        head = {
            "hidden": _dense(tensors, "classifier.2", embedding, hidden),
            "logits": _dense(tensors, "classifier.5", hidden, architecture.AUDIOSET_CLASSES),
        }
    return Pretrained(width, network, head)
