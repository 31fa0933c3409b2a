"""Folds whose states lie side by side on the devices, and take their steps together."""

import time
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from flax import jax_utils

from lscnet_jax.errors import Interrupted
from lscnet_jax.system import hosts
from lscnet_jax.system.progress import progress
from lscnet_jax.system.workers import ordered_map
from lscnet_jax.training.feed import Feed, Load
from lscnet_jax.training.fold import Fold
from lscnet_jax.training.step import AXIS, StepPlan, compile_steps


def _first_device(array: jax.Array) -> np.ndarray:
    return np.array(array.addressable_shards[0].data)[0]


def stop_signal(signals: Sequence[int]) -> int:
    """The signal that any host has received, or 0."""
    return max(hosts.exchange(max(signals, default=0)))


class Cohort:
    def __init__(self, folds: list[Fold], size: int, plan: StepPlan, feed: Feed) -> None:
        self._folds, self._feed, self._steps = folds, feed, compile_steps(plan)
        self._lanes = folds + folds[-1:] * (size - len(folds))  # Spare lanes repeat the last fold.
        stacked = jax.tree.map(lambda *x: np.stack(x), *(fold.state for fold in self._lanes))
        # Under another name than a call gives it, the second call would be traced afresh.
        self._state = jax_utils.replicate(stacked, axis_name=AXIS)
        self._saved_at = time.monotonic()

    def _loads(self, steps_per_call: int) -> Iterator[Load]:
        """The inputs of each call that is left, prepared a little ahead."""
        firsts, samplers = [f.step for f in self._lanes], [f.sampler for f in self._lanes]

        def load(done: int) -> Load:
            steps = [range(first + done, first + done + steps_per_call) for first in firsts]
            return self._feed.load(samplers, steps)

        left = max(fold.steps_left for fold in self._folds)
        return ordered_map(load, range(0, left, steps_per_call), threads=1)

    def _to_host(self) -> None:
        stacked = jax.tree.map(_first_device, self._state)
        for lane, fold in enumerate(self._folds):
            fold.state = jax.tree.map(lambda x, lane=lane: np.asarray(x[lane]), stacked)

    def _between_calls(self, due: list[Fold], checkpoint_s: float, signals: Sequence[int]) -> None:
        """Validate the folds that are `due`, and save or stop if any host wants to."""
        is_time = time.monotonic() - self._saved_at >= checkpoint_s
        must_save, must_stop = hosts.total(np.array([is_time, bool(signals)], np.int32))
        if due or must_save or must_stop:
            self._to_host()
        for fold in due:
            fold.validate()
        if must_save or must_stop:
            for fold in self._folds:
                if fold.steps_left or must_stop:
                    fold.save()
            self._saved_at = time.monotonic()
        if must_stop:
            raise Interrupted(stop_signal(signals))

    def train(self, steps_per_call: int, checkpoint_s: float, signals: Sequence[int]) -> None:
        """Bring the folds to their last step, saving on a timer and on a signal."""
        folds, clock = self._folds, time.monotonic()
        name, total = "+".join(f.split.name for f in folds), max(f.sampler.steps for f in folds)
        with progress(name, total, "step", total - max(f.steps_left for f in folds)) as bar:
            for load in self._loads(steps_per_call):
                self._state, on_devices = self._steps(self._state, *load)
                scores = _first_device(on_devices)
                due = [fold for fold, own in zip(folds, scores, strict=False) if fold.record(own)]
                clock, before = time.monotonic(), clock
                for fold in folds:
                    fold.seconds += (clock - before) / len(folds)
                bar.set_postfix_str(f"loss {scores[:, 0, 0].mean():.2f}", refresh=False)
                bar.update(min(steps_per_call, total - bar.n))
                self._between_calls(due, checkpoint_s, signals)
        self._to_host()
