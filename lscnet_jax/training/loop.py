"""The training loop. It takes one fold at a time, or if asked several side by side."""

import contextlib
import functools
from collections.abc import Sequence

import jax

from lscnet_jax.errors import Interrupted
from lscnet_jax.models import families
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.run import Run, Split
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.files import locked
from lscnet_jax.system.interrupts import deferred_signals
from lscnet_jax.training.cohort import Cohort, stop_signal
from lscnet_jax.training.feed import Feed
from lscnet_jax.training.finished import is_done, mend
from lscnet_jax.training.fold import Fold
from lscnet_jax.training.frozen import FrozenStart
from lscnet_jax.training.sampler import steps_per_epoch
from lscnet_jax.training.step import StepPlan
from lscnet_jax.training.survey import Survey, survey

_STREAMED_CALL_BYTES = 2**26


class Trainer:
    def __init__(self, run: Run, shards: Shards, start: Variables | None = None) -> None:
        self._run, self._shards, self._start = run, shards, start
        train, self._on_cpu = run.config.train, jax.default_backend() == "cpu"
        self.feed = Feed(run, shards)
        by_platform = "float32" if self._on_cpu else "bfloat16"
        self.plan = StepPlan(
            run.blueprint,
            run.task_name,
            run.config.augment,
            train.optimizer,
            train.batch_size,
            train.label_smoothing,
            by_platform if train.precision == "auto" else train.precision,
            self.feed.has_fillers,
        )

    @functools.cached_property
    def _survey(self) -> Survey:
        return survey(self._shards, self._run.window_frames)

    def _cohort_size(self, models: int) -> int:
        """One unless asked: side by side, every convolution and gradient is a grouped one."""
        return min(self._run.config.runtime.side_by_side or 1, models)

    def _steps_per_call(self, cohort: int) -> int:
        """Enough to hide the cost of a call; on an accelerator, an epoch."""
        run = self._run
        if self._on_cpu:
            wanted = 8 if families.family_of(run.config.model).is_tuned_for_cpu else 1
        else:
            epoch = max(steps_per_epoch(run, run.split(fold)) for fold in run.catalog.test_folds)
            wanted = min(max(epoch, 32), 512)
        return max(min(wanted, _STREAMED_CALL_BYTES // max(self.feed.step_bytes * cohort, 1)), 1)

    @functools.cached_property
    def _frozen(self) -> FrozenStart:
        assert self._start, "A pretrained network comes with its weights."
        return FrozenStart(self._run, self._shards, self._survey, self._start)

    def fold(self, split: Split) -> Fold:
        is_pretrained = self._run.config.model.is_pretrained
        start = self._frozen.fit(split)[0] if is_pretrained else self._start
        return Fold(self._run, split, self._shards, self._survey, self.plan, start)

    def _unfinished(self, splits: Sequence[Split], locks: contextlib.ExitStack) -> list[Split]:
        """Lock the splits' folders, and return those whose models still need training."""

        def lock_and_check() -> list[bool]:
            for split in splits:
                locks.enter_context(locked(self._run.folder_of(split) / ".lock"))
            return [is_done(self._run, split) for split in splits]

        return [
            split
            for split, is_finished in zip(
                splits, hosts.told_by_primary(lock_and_check), strict=True
            )
            if not is_finished and not mend(self._run, split, self._shards)
        ]

    def advance(self, folds: list[Fold], size: int, signals: Sequence[int]) -> None:
        """Train up to `size` folds to their last step."""
        checkpoint_s = self._run.config.runtime.checkpoint_seconds
        cohort = Cohort(folds, size, self.plan, self.feed)
        cohort.train(self._steps_per_call(size), checkpoint_s, signals)

    def _train_together(self, splits: Sequence[Split], size: int) -> None:
        folds = [self.fold(split) for split in splits]
        with deferred_signals() as signals:
            if any(fold.steps_left for fold in folds):
                self.advance(folds, size, signals)
            for fold in folds:
                fold.finish(self.feed.streams)
            if number := stop_signal(signals):
                raise Interrupted(number)

    def train(self, splits: Sequence[Split]) -> None:
        """Bring each split's model to its last step and store its outcome."""
        size = self._cohort_size(len(splits))
        for first in range(0, len(splits), size):
            with contextlib.ExitStack() as locks:
                unfinished = self._unfinished(splits[first : first + size], locks)
                if self._run.config.model.is_frozen:
                    for split in unfinished:
                        self._frozen.train(split)
                else:
                    self._train_together(unfinished, size)
