"""Cutting a signal that arrives in blocks into pieces whose features can be computed apart."""

from typing import NamedTuple

import numpy as np

from lscnet_jax.config import FeatureConfig
from lscnet_jax.features.spectrogram import hops_per_window


class Piece(NamedTuple):
    owner: int
    samples: np.ndarray
    start: int
    stop: int | None
    """The frames from `start` to `stop` are those that the cuts do not disturb."""


class Cutter:
    """Neighbouring pieces overlap by all that a frame's features depend on."""

    def __init__(self, config: FeatureConfig, owner: int = 0) -> None:
        self._owner, self._hop = owner, config.hop_samples
        self._context = config.reach_frames + hops_per_window(config)
        self._held, self._size = [np.zeros(0, np.float32)], 0
        self._first_new_frame = 0

    def add(self, block: np.ndarray) -> None:
        self._held.append(block)
        self._size += len(block)

    @property
    def frames_ready(self) -> int:
        """How many new frames no later sample can change."""
        return self._size // self._hop - self._first_new_frame - self._context

    def _joined(self) -> np.ndarray:
        return np.concatenate(self._held) if len(self._held) > 1 else self._held[0]

    def cut(self, frames: int) -> Piece:
        samples, start = self._joined(), self._first_new_frame
        stop = start + frames
        dropped = max(stop - self._context, 0)
        self._held = [samples[dropped * self._hop :]]
        self._size, self._first_new_frame = len(self._held[0]), stop - dropped
        return Piece(self._owner, samples[: (stop + self._context) * self._hop], start, stop)

    def rest(self) -> Piece:
        return Piece(self._owner, self._joined(), self._first_new_frame, None)
