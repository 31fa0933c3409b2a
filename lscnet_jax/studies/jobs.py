"""Training many runs. On a CPU, a process on each core gets more done than one on them all."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
from etils import epath

from lscnet_jax.models.variables import Variables
from lscnet_jax.preparation.preparing import shards_of_run
from lscnet_jax.reporting.report import publish
from lscnet_jax.store.run import Run
from lscnet_jax.studies.estimates import training_seconds
from lscnet_jax.studies.sharing import borrow, lender_of
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import log, progress
from lscnet_jax.system.workers import cores, process_map
from lscnet_jax.training.finished import is_done
from lscnet_jax.training.loop import Trainer

_MOST_PROCESSES = 8  # Each takes about a gigabyte.
_WORTH_A_PROCESS_SECONDS = 5
_SAVING_SECONDS = 10


class Job(NamedTuple):
    """What is left of one run."""

    name: str
    run: Run
    start: Variables | None
    folds: list[str]
    """To be trained."""
    lenders: dict[str, Run]
    """By fold: equal runs that have its model already."""

    @classmethod
    def of(
        cls,
        variant: str,
        run: Run,
        start: Variables | None,
        folds: Sequence[str],
        study: epath.Path,
    ) -> Self:
        left = [fold for fold in folds if not is_done(run, run.split(fold))]
        found = {fold: lender_of(run, run.split(fold), study.parent) for fold in left}
        lenders = {fold: lender for fold, lender in found.items() if lender}
        name = f"{variant}, seed {run.config.train.seed}"
        return cls(name, run, start, [fold for fold in left if fold not in lenders], lenders)

    def seconds(self) -> float:
        return sum(training_seconds(self.run, self.run.split(fold)) for fold in self.folds)


def _finish(cache: PathLike | None, job: Job) -> None:
    run = job.run
    for fold, lender in job.lenders.items():
        borrow(run, run.split(fold), lender)
    if job.folds:
        Trainer(run, shards_of_run(run, cache), job.start).train([*map(run.split, job.folds)])
    publish(run)


def _processes_for(jobs: Sequence[Job]) -> int:
    count = min(cores(), _MOST_PROCESSES)
    if jax.default_backend() != "cpu" or not 1 < count <= len(jobs):
        return 1
    return count if max(map(Job.seconds, jobs)) >= _WORTH_A_PROCESS_SECONDS else 1


def train_all(jobs: Sequence[Job], cache: PathLike | None) -> None:
    """Finish each job's folds. Jobs of one variant should be neighbours, to share a program."""
    jobs = list({job.run.folder: job for job in jobs if job.folds or job.lenders}.values())
    for job in jobs:
        job.run.claim()
    if (processes := _processes_for([job for job in jobs if job.folds])) == 1:
        for number, job in enumerate(jobs, 1):
            log.info("Run %d of %d: %s", number, len(jobs), job.name)
            _finish(cache, job)
        return
    finish, longest_first = (
        functools.partial(_finish, cache),
        sorted(jobs, key=Job.seconds, reverse=True),
    )
    with progress(f"{processes} runs at a time", len(jobs), "run") as bar:
        for _ in process_map(finish, longest_first, processes, cache, grace_s=_SAVING_SECONDS):
            bar.update()
