"""Training, evaluation and prediction with the PyTorch twins, as a competent user writes them.

A mode is a string, which may hold the words "autocast", "compiled" and "CUDA graph".
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from benchmarks import peer_scoring
from benchmarks.efficientat_twin import twin_of
from benchmarks.measure import fastest
from benchmarks.twin import ConvNormRelu, Twin
from lscnet_jax.config import Config

_CLASSES = 10


def tuned(network: nn.Module, mode: str) -> Callable[[Tensor], Tensor]:
    """The network in some mode, channels last, on (batch, time, frequency, channel) input."""
    model: Any = network.to(memory_format=torch.channels_last)
    if not network.training:
        os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    if "compiled" in mode:
        model = torch.compile(model, dynamic=False)

    def forward(x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled="autocast" in mode):
            return model(x.permute(0, 3, 1, 2)).float()

    return forward


def _captured(step: Callable[[], None]) -> Callable[[], None]:
    """The whole step as one CUDA graph: its crops, both passes and the optimiser."""
    aside, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    aside.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(aside):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(aside)
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def train(settings: dict[str, Any], steps: int, mode: str, device: str) -> Callable[[], None]:
    """Steps on random crops of resident data. Gain is its only augmentation, which favours it."""
    config, frames, is_graph = Config().override(settings), 20_000, "CUDA graph" in mode
    twin = Twin(config.model, _CLASSES, *config.features.frame_shape).to(device)
    forward, size, window = tuned(twin, mode), config.train.batch_size, config.train.window_frames
    optimiser = torch.optim.Adam(
        twin.parameters(), config.train.learning_rate, fused=True, capturable=is_graph
    )
    tape = torch.randn(frames, *config.features.frame_shape, device=device)
    labels = torch.randint(_CLASSES, (frames,), device=device)
    offsets = torch.arange(window, device=device)
    torch.backends.cudnn.benchmark = True

    def step() -> None:
        starts = torch.randint(frames - window, (size,), device=device)
        x = tape[starts[:, None] + offsets] + torch.rand(size, 1, 1, 1, device=device)
        optimiser.zero_grad()
        nn.functional.cross_entropy(forward(x), labels[starts], label_smoothing=0.1).backward()
        optimiser.step()

    one_step = _captured(step) if is_graph else step

    def work() -> None:
        for _ in range(steps):
            one_step()
        assert next(twin.parameters()).isfinite().all()  # This also waits for the device.

    return work


def folded(twin: Twin) -> nn.Module:
    """For inference, with BatchNorm folded into the convolutions, and a softmax."""
    for module in twin.eval().requires_grad_(False).modules():
        if isinstance(module, ConvNormRelu):
            module.conv, module.norm = fuse_conv_bn_eval(module.conv, module.norm), nn.Identity()
    return nn.Sequential(twin, nn.Softmax(1)).eval()


def scorer(network: nn.Module, mode: str) -> peer_scoring.Forward:
    forward = torch.no_grad()(tuned(network, mode))
    return lambda x: forward(torch.from_numpy(x)).numpy()


def _untrained(config: Config) -> nn.Module:
    return folded(Twin(config.model, _CLASSES, *config.features.frame_shape))


def evaluate(settings: dict[str, Any], shards: str, mode: str) -> float:
    config, batches = Config().override(settings), (32,) if "compiled" in mode else (16, 32, 64)
    return peer_scoring.time_shards(scorer(_untrained(config), mode), batches, config, shards)


def predict(settings: dict[str, Any], folder: str, mode: str) -> None:
    config = Config().override(settings)
    peer_scoring.print_labels(lambda: scorer(_untrained(config), mode), config, folder)


def _efficientat(width: float) -> nn.Module:
    from benchmarks.ours import random_efficientat

    return twin_of(random_efficientat(width), width).requires_grad_(False)


def embed(width: float, shape: list[int], mode: str) -> float:
    forward = scorer(_efficientat(width), mode)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    return min(
        fastest(lambda n=n: [forward(x[i : i + n]) for i in range(0, len(x), n)], 2)
        for n in ((4,) if "compiled" in mode else (2, 4, 8))
    )


class _ChannelsLast(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2)


def _write_onnx(network: nn.Module, shape: tuple[int, ...], path: str) -> None:
    model, example = nn.Sequential(_ChannelsLast(), network).eval(), torch.zeros(2, *shape)
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}
    torch.onnx.export(model, (example,), path, **options)


def write_lscnet(settings: dict[str, Any], path: str) -> None:
    config = Config().override(settings)
    shape = config.train.window_frames, *config.features.frame_shape
    _write_onnx(_untrained(config), shape, path)


def write_efficientat(width: float, shape: list[int], path: str) -> None:
    _write_onnx(_efficientat(width), tuple(shape[1:]), path)
