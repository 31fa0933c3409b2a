"""Getting frames to the devices: all at once if they fit the budget, else streamed from shards.

Both ways give the compiled step the same numbers.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from flax import jax_utils

from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.progress import log
from lscnet_jax.training.augment import margin_frames
from lscnet_jax.training.sampler import Sampler
from lscnet_jax.training.step import Inputs

_LEAST_TAPE_FRAMES = 4096


class Load(NamedTuple):
    """What one call of the compiled steps takes."""

    tape: jax.Array | np.ndarray
    inputs: Inputs


def _stack[Tree](trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def read_spans(shards: Shards, clips: np.ndarray, firsts: np.ndarray, span: int) -> np.ndarray:
    """Tapes along the first axis, of `span` frames for each crop. Each clip is read once."""
    spans = np.empty((clips.size, span, *shards.features.frame_shape), np.float32)
    order = np.argsort(clips, axis=None, kind="stable")
    unique, cuts = np.unique(clips.ravel()[order], return_index=True)
    reach = firsts.reshape(-1, 1) + np.arange(span)[None]
    for crops, frames in zip(np.split(order, cuts[1:]), shards.read(unique), strict=True):
        spans[crops] = frames.features[reach[crops] % len(frames.features)]
    return spans.reshape(len(clips), -1, spans[0, 0].size)


class Feed:
    def __init__(self, run: Run, shards: Shards) -> None:
        self._shards, self._frames = shards, shards.catalog.frames.astype(np.int32)
        self._margin = margin_frames(run.config.augment, run.window_frames)
        self._span = run.window_frames + 2 * self._margin

        # Each device's places in the global batch. Places past its end are fillers.
        batch, local = run.config.train.batch_size, jax.local_device_count()
        each = math.ceil(batch / jax.device_count())
        first = jax.devices().index(jax.local_devices()[0])
        places = (first * each + np.arange(local * each)).reshape(local, each)
        self._places, self._weight = places % batch, (places < batch).astype(np.float32)
        self.has_fillers = batch % jax.device_count() != 0

        frame_bytes = 4 * math.prod(shards.features.frame_shape)
        copies = local if jax.default_backend() == "cpu" else 1  # CPU devices share one memory.
        needed_mb = int(self._frames.sum(dtype=np.int64)) * frame_bytes * copies / 2**20
        # Hosts may differ in their budgets, but must all run one program.
        self.streams = any(hosts.exchange(needed_mb > run.config.runtime.memory_budget_mb))
        self.step_bytes = 2 * places.size * self._span * frame_bytes if self.streams else 0
        if self.streams:
            log.info("Streaming %.0f MB of features from the shards.", needed_mb / copies)

    @functools.cached_property
    def _resident(self) -> tuple[jax.Array, np.ndarray]:
        offsets = np.cumsum(self._frames, dtype=np.int32) - self._frames
        # Rounded up, so that a data set which grows a little keeps its compiled program.
        unit = max(2 ** (int(self._frames.sum()).bit_length() - 4), _LEAST_TAPE_FRAMES)
        size = math.ceil(self._frames.sum() / unit) * unit
        tape = np.zeros((size, *self._shards.features.frame_shape), np.float32)
        for offset, frames in zip(offsets, self._shards.read(range(len(offsets))), strict=True):
            tape[offset : offset + len(frames.features)] = frames.features
        return jax_utils.replicate(tape.reshape(size, -1)), offsets

    def load(self, samplers: Sequence[Sampler], steps: Sequence[range]) -> Load:
        """The tape and the inputs, with axes (device, fold, step), for some steps of each fold."""
        pairs = list(zip(samplers, steps, strict=True))
        examples = _stack([_stack([each.examples(step) for step in run]) for each, run in pairs])
        rates = _stack([_stack([each.rates(step) for step in run]) for each, run in pairs])
        examples = jax.tree.map(lambda x: np.moveaxis(x[:, :, self._places], 2, 0), examples)
        rates = jax.tree.map(lambda x: np.broadcast_to(x, (len(self._places), *x.shape)), rates)
        clips = examples.clip
        weight = np.broadcast_to(self._weight[:, None, None], clips.shape[:-1])
        if not self.streams:
            tape, offsets = self._resident
            return Load(tape, Inputs(examples, offsets[clips], self._frames[clips], weight, rates))
        tape = read_spans(self._shards, clips, examples.start - self._margin, self._span)
        offset = np.arange(clips[0].size, dtype=np.int32).reshape(clips.shape[1:]) * self._span
        examples = examples._replace(start=np.full_like(clips, self._margin))
        frames = np.full_like(clips, self._span)
        return Load(
            tape, Inputs(examples, np.broadcast_to(offset, clips.shape), frames, weight, rates)
        )
