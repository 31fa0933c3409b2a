"""Training, evaluation and prediction with the PyTorch twin, as a competent user writes them."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.fusion import fuse_conv_bn_eval

from benchmarks import librosa_peer
from benchmarks.measure import fastest
from benchmarks.twin import ConvNormRelu, Twin
from lscnet_jax import prepare
from lscnet_jax.config import Config
from lscnet_jax.features.windows import window_index


def _tuned(twin: Twin, mode: str) -> Callable[[torch.Tensor], torch.Tensor]:
    """The twin in some mode, on (batch, time, frequency, channel) input."""
    twin.layout = layout = torch.contiguous_format if mode == "eager" else torch.channels_last
    model: Any = twin.to(memory_format=layout)
    if mode in ("compile", "CUDA graphs"):
        model = torch.compile(model, mode="reduce-overhead" if mode == "CUDA graphs" else None)
    return lambda x: model(x.permute(0, 3, 1, 2))


def _trainer(config: Config, frames: int, mode: str, device: str) -> Callable[[int], None]:
    """A function that trains some steps on random crops of resident data, with gain jitter."""
    twin = Twin(config.model, 10, len(config.features.inputs)).to(device)
    forward, size, window = _tuned(twin, mode), config.train.batch_size, config.train.window_frames
    optimiser = torch.optim.Adam(twin.parameters(), config.train.learning_rate, fused=True)
    tape = torch.randn(frames, *config.features.frame_shape, device=device)
    labels, steps = torch.randint(10, (frames,), device=device), torch.arange(window, device=device)
    torch.backends.cudnn.benchmark = True

    def train(count: int) -> None:
        for _ in range(count):
            starts = torch.randint(frames - window, (size,), device=device)
            x = tape[starts[:, None] + steps] + torch.rand(size, 1, 1, 1, device=device)
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                loss = torch.nn.functional.cross_entropy(
                    forward(x), labels[starts], label_smoothing=0.1
                )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()

    return train


def train(settings: dict[str, Any], steps: int, mode: str) -> float:
    trainer = _trainer(Config().override(settings), 20_000, mode, "cpu")
    return fastest(lambda: trainer(steps), 2)


def cross_validate(settings: dict[str, Any], folds: int, steps: int, mode: str) -> None:
    """The steps of a whole cross-validation. It scores and saves nothing, which favours it."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    _trainer(Config().override(settings), 400_000, mode, device)(folds * steps)


def _scorer(config: Config, mode: str, batch: int) -> Callable[[Any], list[int]]:
    """From clips' features to labels, with BatchNorm folded and windows in full batches."""
    twin = Twin(config.model, 10, len(config.features.inputs)).eval().requires_grad_(False)
    for module in twin.modules():
        if isinstance(module, ConvNormRelu):
            module.conv, module.norm = (
                fuse_conv_bn_eval(module.conv, module.norm),
                torch.nn.Identity(),
            )
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    forward = _tuned(twin, mode)

    @torch.inference_mode()
    def score(clips: Any) -> list[int]:
        labels, clips = [], iter(clips)
        while group := list(itertools.islice(clips, 64)):
            cut = [each[window_index(len(each), config.train.window_frames)] for each in group]
            sizes = [len(each) for each in cut]
            x = torch.from_numpy(
                np.concatenate([*cut, np.zeros_like(cut[0][:1]).repeat(-sum(sizes) % batch, 0)])
            )
            probabilities = torch.cat([forward(each) for each in x.split(batch)]).softmax(1)
            labels += [
                int(each.mean(0).argmax()) for each in probabilities[: sum(sizes)].split(sizes)
            ]
        return labels

    return score


def evaluate(settings: dict[str, Any], data: str, mode: str) -> float:
    """From the same shards, at the best of three batch sizes."""
    config = Config().override(settings)
    shards = prepare(data, config)

    def clips(count: int) -> Iterator[np.ndarray]:
        return (frames.features for frames in shards.read(range(count)))

    scorers = [
        _scorer(config, mode, size) for size in ((32,) if mode == "compile" else (8, 32, 64))
    ]
    best = min(
        scorers,
        key=lambda score: fastest(lambda: score(clips(min(32, len(shards.catalog.entries)))), 2),
    )
    return fastest(lambda: best(clips(len(shards.catalog.entries))), 2)


def predict(settings: dict[str, Any], folder: str, mode: str, median: str) -> None:
    config = Config().override(settings)
    own = config.features
    options = {
        "bands": own.bands,
        "length": own.harmonic_length,
        "median": median,
        "inputs": own.inputs,
    }
    paths = sorted(Path(folder).glob("*/*.wav"))
    clips = list(
        librosa_peer.over_cores(functools.partial(librosa_peer.features, **options), paths)
    )
    print(_scorer(config, mode, 32)(clips))
