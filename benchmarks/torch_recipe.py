"""Our default recipe from end to end, with librosa and PyTorch: WAV files to a fold's accuracy."""

import csv
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks import peer_scoring, torch_peer
from benchmarks.twin import Twin
from lscnet_jax.config import AugmentConfig, Config
from lscnet_jax.training.augment import COLOUR_WAVES
from lscnet_jax.training.optimisers import MUON_DECAY, MUON_RATE
from lscnet_jax.training.sampler import learning_rate

_FLOOR = 1e-8


class Muon(torch.optim.Optimizer):
    """For convolutions, which PyTorch's own does not take."""

    def __init__(self, kernels: Iterable[Tensor], dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": 0.0})
        self._dtype = dtype

    def _orthogonal(self, matrix: Tensor) -> Tensor:
        x = (matrix / (matrix.norm() + 1e-7)).to(self._dtype)
        for _ in range(5):
            gram = x @ x.T
            x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
        return x.float()

    @torch.no_grad()
    def step(self) -> None:
        [group] = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 0.05), 0.95).flatten(1)
            tallness = ahead.shape[0] / ahead.shape[1]
            update = self._orthogonal(ahead.T).T if tallness > 1 else self._orthogonal(ahead)
            update = update.reshape(kernel.shape) * math.sqrt(max(tallness, 1))
            kernel.sub_(update + MUON_DECAY * kernel, alpha=MUON_RATE * group["lr"])


def _signed(*shape: int) -> Tensor:
    return 2 * torch.rand(shape) - 1


def _crops(tape: Tensor, clips: Tensor, starts: Tensor, window: int, how: AugmentConfig) -> Tensor:
    """Stretched, shifted and coloured powers, shaped (batch, 2, time, frequency)."""
    size, (_, frames, bands), middle = len(clips), tape.shape, (window - 1) / 2
    steps = middle + (torch.arange(window) - middle) * (1 + how.stretch) ** _signed(size, 1, 1)
    x = tape[clips[..., None], (starts[..., None] + steps.round().long()) % frames]
    place = (torch.arange(bands) - how.shift_bands * _signed(size, 1, 1, 1)).clamp(0, bands - 1)
    below, above = (x.take_along_dim(each.long(), -1) for each in (place.floor(), place.ceil()))
    orders = torch.arange(1, COLOUR_WAVES + 1)[:, None]
    waves = torch.cos(orders * torch.linspace(0, math.pi, bands)) / orders.sqrt()
    colour = torch.randn(size, 2, 1, COLOUR_WAVES) @ waves / (waves.square().sum() / bands).sqrt()
    return torch.exp((below.lerp(above, place.frac()) + how.colour_db * colour) * math.log(10) / 10)


def _mixed(power: Tensor, how: AugmentConfig) -> tuple[Tensor, Tensor]:
    """Between-class mixtures in dB, some without their top band, and each crop's share."""
    size, bands = len(power), power.shape[-1]
    loudness = power.sum(3).amax(2)
    is_mixed = (loudness.amin(1) > 1e-4 * loudness.amax(1)) & (
        torch.rand(size) < how.mix_probability
    )
    ratio = torch.where(is_mixed, torch.rand(size), 1)
    shares = torch.stack([ratio, 1 - ratio], 1)
    weights = shares.square() / loudness
    power = ((weights / weights.sum(1, keepdim=True))[..., None, None] * power).sum(1)
    cut = 0.55 + 0.45 * torch.rand(size, 1, 1) / how.lowpass_probability
    kept = power * (torch.arange(bands) + 0.5 < cut * bands)
    is_enough = kept.sum((1, 2), keepdim=True) > 0.2 * power.sum((1, 2), keepdim=True)
    return 10 * torch.log10(torch.where(is_enough, kept, power) + _FLOOR), shares


def _batches(config: Config, tape: Tensor, labels: Tensor) -> Callable[[], tuple[Tensor, Tensor]]:
    size, window = config.train.batch_size, config.train.window_frames
    peaks = 10 ** (tape.amax(2).unfold(1, window, 1).amax(2) / 20)
    truth, waiting = nn.functional.one_hot(labels).float(), []

    def batch() -> tuple[Tensor, Tensor]:
        if not waiting:
            waiting.extend(torch.randperm(len(tape)).split(size)[: len(tape) // size])
        clips = torch.stack([waiting.pop(), torch.randint(len(tape), (size,))], 1)
        starts = torch.multinomial(peaks[clips.flatten()], 1).view(size, 2)
        x, shares = _mixed(_crops(tape, clips, starts, window, config.augment), config.augment)
        return x[..., None], (shares[..., None] * truth[clips]).sum(1)

    return batch


def _optimisers(twin: Twin, name: str, mode: str) -> list[torch.optim.Optimizer]:
    if name == "adam":
        return [torch.optim.Adam(twin.parameters(), fused=True)]
    kernels, others = ([p for p in twin.parameters() if (p.ndim == 4) == k] for k in (True, False))
    dtype = torch.bfloat16 if "autocast" in mode else torch.float32
    return [Muon(kernels, dtype), torch.optim.Adam(others, fused=True)]


def _trained(config: Config, tape: Tensor, labels: Tensor, mode: str) -> Twin:
    train, twin = (
        config.train,
        Twin(config.model, int(labels.max()) + 1, *config.features.frame_shape),
    )
    twin.mean.fill_(-35), twin.scale.fill_(17.5)
    for module in twin.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
    forward, batch = torch_peer.tuned(twin, mode), _batches(config, tape, labels)
    optimisers = _optimisers(twin, train.optimizer, mode)
    crops_per_epoch = len(tape) * (tape.shape[1] // train.window_frames)
    steps = train.epochs * math.ceil(crops_per_epoch / train.batch_size)
    for step in range(steps):
        x, targets = batch()
        twin.zero_grad()
        loss = nn.functional.cross_entropy(
            forward(x), targets, label_smoothing=train.label_smoothing
        )
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(train, step, steps)
            optimiser.step()
    return twin


def print_accuracy(settings: dict[str, Any], folder: str, fold: str, mode: str) -> None:
    config = Config().override(settings)
    with Path(folder, "meta/esc50.csv").open() as file:
        rows = list(csv.DictReader(file))
    clips = peer_scoring.features_of(config, [Path(folder, "audio", r["filename"]) for r in rows])
    frames = int(np.median([len(clip) for clip in clips]))
    tape = np.stack([clip[np.arange(frames) % len(clip)] for clip in clips], dtype=np.float32)
    labels = np.array([int(row["target"]) for row in rows])
    is_test = np.array([row["fold"] == fold for row in rows])

    torch.manual_seed(config.train.seed)
    twin = _trained(
        config, torch.tensor(tape[~is_test, ..., 0]), torch.tensor(labels[~is_test]), mode
    )
    scorer = torch_peer.scorer(torch_peer.folded(twin), mode.removesuffix(", compiled"))
    found = peer_scoring.labels(scorer, 32, config.train.window_frames, tape[is_test])
    print(np.mean(found == labels[is_test]))
