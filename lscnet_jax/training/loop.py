"""The training loop. It takes one fold at a time, or on an accelerator several side by side."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from flax import jax_utils

from lscnet_jax import hosts
from lscnet_jax.config import RuntimeConfig
from lscnet_jax.errors import Interrupted
from lscnet_jax.parallel import ordered_map
from lscnet_jax.progress import progress
from lscnet_jax.store.bundle import Variables
from lscnet_jax.store.files import locked
from lscnet_jax.store.run import Run, Split
from lscnet_jax.store.shards import Shards
from lscnet_jax.training.feed import Feed
from lscnet_jax.training.fold import Fold, is_done, mend
from lscnet_jax.training.interrupts import deferred_signals
from lscnet_jax.training.sampler import steps_per_epoch
from lscnet_jax.training.step import Program, compile_steps
from lscnet_jax.training.survey import Survey, survey
from lscnet_jax.variables import count_macs, count_parameters

_SIDE_BY_SIDE_CELLS = 2**21  # Input cells in one step that leave a 16 GB accelerator room.
_STREAMED_CALL_BYTES = 2**26


def _first_device(array: jax.Array) -> np.ndarray:
    return np.array(array.addressable_shards[0].data)[0]


class Trainer:
    def __init__(self, run: Run, shards: Shards, start: Variables | None = None) -> None:
        self._run, self._shards, self._start = run, shards, start
        config, self._on_cpu = run.config, jax.default_backend() == "cpu"
        self.feed = Feed(run, shards)
        precision = config.train.precision
        if precision == "auto":
            precision = "float32" if self._on_cpu else "bfloat16"
        # Settings that the step never reads must not cause another compilation.
        unread = dataclasses.replace(config.train, seed=0, epochs=1, learning_rate=1.0)
        config = dataclasses.replace(config, train=unread, runtime=RuntimeConfig())
        classes = len(run.catalog.classes)
        self.program = Program(config, classes, run.window_frames, precision, self.feed.has_fillers)

    @functools.cached_property
    def _survey(self) -> Survey:
        return survey(self._shards, self._run.window_frames)

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        network, (bands, channels) = self.program.network, self._shards.features.frame_shape
        device = jax.local_devices()[0]
        return {
            "parameters": count_parameters(network, channels),
            "macs": count_macs(network, (self.program.window, bands, channels)),
            "precision": self.program.precision,
            "devices": {
                "platform": device.platform,
                "kind": device.device_kind,
                "count": jax.device_count(),
                "hosts": hosts.count(),
            },
            "streamed": self.feed.streams,
        }

    def _cohort_size(self, models: int) -> int:
        config = self._run.config
        if config.runtime.side_by_side or self._on_cpu:
            return min(config.runtime.side_by_side or 1, models)
        cells = config.train.batch_size * self.program.window * config.features.frame_shape[0]
        most = min(max(_SIDE_BY_SIDE_CELLS * jax.device_count() // cells, 1), 12)
        return -(-models // -(-models // most))  # Equal cohorts, so that one program serves all.

    def _steps_per_call(self, cohort: int) -> int:
        """Enough to hide the cost of a call; on an accelerator, an epoch."""
        run = self._run
        epoch = max(steps_per_epoch(run, run.split(fold)) for fold in run.catalog.test_folds)
        wanted = 4 if self._on_cpu else min(max(epoch, 32), 512)
        return max(min(wanted, _STREAMED_CALL_BYTES // max(self.feed.step_bytes * cohort, 1)), 1)

    def fold(self, split: Split) -> Fold:
        return Fold(self._run, split, self._shards, self._survey, self.program.shapes, self._start)

    def train(self, splits: Sequence[Split]) -> None:
        """Bring each split's model to its last step and store its outcome."""
        size = self._cohort_size(len(splits))
        for first in range(0, len(splits), size):
            with contextlib.ExitStack() as locks:
                cohort, done = splits[first : first + size], []
                with hosts.together():
                    for split in cohort if hosts.is_primary() else []:
                        locks.enter_context(locked(self._run.folder_of(split) / ".lock"))
                        done.append(is_done(self._run, split))
                pending = zip(cohort, hosts.exchange(done)[0], strict=True)
                folds = [
                    self.fold(split)
                    for split, finished in pending
                    if not finished and not mend(self._run, split, self._shards)
                ]
                with deferred_signals() as signals:
                    if any(fold.steps_left for fold in folds):
                        self.advance(folds, size, signals)
                    for fold in folds:
                        fold.finish(self._facts)
                    if number := max(hosts.exchange(max(signals, default=0))):
                        raise Interrupted(number)

    def advance(self, folds: list[Fold], size: int, signals: list[int]) -> None:
        """Train up to `size` folds to their last step, saving on a timer and on a signal."""
        lanes = folds + folds[-1:] * (size - len(folds))  # Spare lanes repeat the last fold.
        stride, firsts = self._steps_per_call(size), [fold.step for fold in lanes]
        left = max(fold.steps_left for fold in folds)

        def load(done: int) -> Any:
            steps = [range(first + done, first + done + stride) for first in firsts]
            return self.feed.load([fold.sampler for fold in lanes], steps)

        def to_host() -> None:
            stacked = jax.tree.map(_first_device, state)
            for lane, fold in enumerate(folds):
                fold.state = jax.tree.map(lambda x, lane=lane: np.asarray(x[lane]), stacked)

        stacked = jax.tree.map(lambda *x: np.stack(x), *(fold.state for fold in lanes))
        state, steps = jax_utils.replicate(stacked), compile_steps(self.program)
        name, total = "+".join(f.split.name for f in folds), max(f.sampler.steps for f in folds)
        saved_at = clock = time.monotonic()
        with progress(name, total, "step", initial=total - left) as bar:
            for tape, inputs in ordered_map(load, range(0, left, stride), threads=1):
                state, scores = steps(state, tape, inputs)
                scores = _first_device(scores)
                due = [fold for fold, own in zip(folds, scores, strict=False) if fold.record(own)]
                clock, before = time.monotonic(), clock
                for fold in folds:
                    fold.seconds += (clock - before) / len(folds)
                bar.set_postfix_str(f"loss {scores[:, 0, 0].mean():.2f}", refresh=False)
                bar.update(min(stride, total - bar.n))

                is_time = clock - saved_at >= self._run.config.runtime.checkpoint_seconds
                wishes = hosts.total(np.array([is_time, max(signals, default=0)], np.int32))
                if due or wishes.any():
                    to_host()
                for fold in due:
                    fold.validate()
                if wishes.any():
                    for fold in folds:
                        if fold.steps_left or wishes[1]:
                            fold.save()
                    saved_at = time.monotonic()
                if wishes[1]:
                    raise Interrupted(max(hosts.exchange(max(signals, default=0))))
        to_host()
