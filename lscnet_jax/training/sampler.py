"""Which crops each step trains on, and every other random number that it needs.

All of it is a function of the seed, the fold and the step. So a resumed run repeats an unbroken
one, and neither the device count nor streaming changes what the network sees.
"""

import functools
import math
import zlib
from typing import NamedTuple

import numpy as np

from lscnet_jax.config import TrainConfig
from lscnet_jax.features import windows
from lscnet_jax.models.families import count_steps, embedding_size
from lscnet_jax.store.run import Run, Split
from lscnet_jax.training.augment import COLOUR_WAVES, Draws, Examples
from lscnet_jax.training.scenes import LAYERS, Scenes
from lscnet_jax.training.survey import Survey


class Rates(NamedTuple):
    """How far one step moves each part of the state."""

    learning: np.ndarray
    statistics: np.ndarray
    active: np.ndarray
    """False for a step past the fold's end, which only fills out a call."""


def learning_rate(config: TrainConfig, step: int, steps: int) -> float:
    warmup = round(config.warmup_fraction * steps)
    if step < warmup:
        return config.learning_rate * (step + 1) / warmup
    if config.schedule == "constant":
        return config.learning_rate
    return config.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def crops_per_epoch(run: Run, split: Split) -> np.ndarray:
    """For each training clip: as many crops as fit in it, at least one and at most the cap."""
    frames = run.catalog.frames[run.catalog.in_folds(split.train)]
    return np.clip(frames // run.window_frames, 1, run.config.train.max_crops_per_clip)


def steps_per_epoch(run: Run, split: Split) -> int:
    train = run.config.train
    steps = math.ceil(crops_per_epoch(run, split).sum() / train.batch_size)
    return max(steps, train.min_steps_per_epoch)


def seeded_rng(run: Run, split: Split, purpose: str, number: int = 0) -> np.random.Generator:
    names = (zlib.crc32(name.encode()) for name in (split.name, purpose))
    return np.random.default_rng([run.config.train.seed, *names, number])


class Sampler:
    def __init__(self, run: Run, split: Split, survey: Survey) -> None:
        self._config, self._catalog, self._survey = run.config, run.catalog, survey
        self._window, self._embedding = run.window_frames, embedding_size(run.blueprint)
        self.rng = functools.partial(seeded_rng, run, split)
        self.clips = run.catalog.in_folds(split.train)
        self.steps_per_epoch = steps_per_epoch(run, split)
        self.steps = self.steps_per_epoch * run.config.train.epochs
        shares, labels = crops_per_epoch(run, split), run.catalog.label_numbers[self.clips, 0] + 1
        if run.config.train.balance_classes:
            shares = shares / np.bincount(labels, shares)[labels]
        self._shares = np.cumsum(shares) / shares.sum()
        self._epoch = functools.lru_cache(2)(self._shuffle)
        self._scenes = None
        if run.blueprint.is_timed:
            self._scenes = Scenes(run, self.clips, survey.level_db, count_steps(run.blueprint))

    def _clips_at(self, quantiles: np.ndarray) -> np.ndarray:
        return self.clips[np.searchsorted(self._shares[:-1], quantiles, side="right")]

    def _shuffle(self, epoch: int) -> np.ndarray:
        """Full batches in which each clip comes up its due number of times, give or take one."""
        rng = self.rng("epoch", epoch)
        count = self.steps_per_epoch * self._config.train.batch_size
        clips = self._clips_at((np.arange(count) + rng.random()) / count)
        return rng.permutation(clips).reshape(self.steps_per_epoch, -1)

    def _partners(self, clips: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        candidates, labels = (
            self._clips_at(rng.random((len(clips), 8))),
            self._catalog.label_numbers[:, 0],
        )
        if self._config.augment.mixing == "mixup":
            return candidates[:, 0]
        first_unlike = (labels[candidates] != labels[clips][:, None]).argmax(axis=1)
        return candidates[np.arange(len(clips)), first_unlike]

    def _starts(self, clips: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        frames, (place, jitter) = self._catalog.frames[clips], rng.random((2, *clips.shape))
        slack = np.maximum(frames - self._window, 0)
        starts = place * (slack + 1)
        if self._config.augment.avoid_silence:
            first, hop = self._survey.first_window, windows.hop_frames(self._window)
            chosen = np.searchsorted(self._survey.salience, clips + place) - first[clips]
            starts = np.clip(np.minimum(chosen * hop, slack) + (jitter - 0.5) * hop, 0, slack)
        # A clip shorter than the window is repeated from anywhere in it, unless it is fed whole.
        phase = place * frames if self._config.train.window_frames else 0
        return np.where(frames < self._window, phase, starts).astype(np.int32)

    def _scene_examples(self, scenes: Scenes, rng: np.random.Generator) -> Examples:
        count = self._config.train.batch_size
        draws = rng.random((count, len(Draws._fields)), np.float32)
        scene = scenes.draw(rng, draws[:, Draws._fields.index("stretch")])
        return Examples(
            scene.clip.astype(np.int32),
            scene.start.astype(np.int32),
            scene.truth,
            draws,
            rng.random((count, self._embedding), np.float32) >= self._config.model.dropout,
            rng.standard_normal((count, LAYERS, COLOUR_WAVES), np.float32),
            rng.integers(2**31 - 3, size=count, dtype=np.int32),
            scene.gains,
            scene.noise,
        )

    def examples(self, step: int) -> Examples:
        if self._scenes:
            return self._scene_examples(self._scenes, self.rng("step", step))
        epoch, position = divmod(step, self.steps_per_epoch)
        rng, clips = self.rng("step", step), self._epoch(epoch)[position]
        mixing = self._config.augment.mixing != "none"
        clips = np.stack([clips, self._partners(clips, rng)] if mixing else [clips], axis=1)
        model = self._config.model
        # Every run depends on the order of these draws, so a new one goes last.
        starts = self._starts(clips, rng)
        draws = rng.random((len(clips), Draws._fields.index("lowpass")), np.float32)
        keep = rng.random((len(clips), self._embedding), np.float32) >= model.dropout
        colour = rng.standard_normal((*clips.shape, COLOUR_WAVES), np.float32)
        draws = np.column_stack([draws, rng.random(len(clips), np.float32)])
        seeds = rng.integers(2**31 - 1, size=len(clips), dtype=np.int32)
        truth = self._catalog.truth(clips)
        return Examples(clips.astype(np.int32), starts, truth, draws, keep, colour, seeds)

    def rates(self, step: int) -> Rates:
        train = self._config.train
        return Rates(
            np.array(learning_rate(train, min(step, self.steps - 1), self.steps), np.float32),
            # The first batches replace the initial values.
            np.array(max(2 / (step + 2), 0.05), np.float32),
            np.array(step < self.steps),
        )
