"""Training many runs. On a CPU, a process on each core gets more done than one on them all."""

import os
import queue
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

import jax

from lscnet_jax.config import flatten
from lscnet_jax.errors import LscnetError
from lscnet_jax.progress import log, progress
from lscnet_jax.store.files import PathLike
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.training.loop import Trainer
from lscnet_jax.workflows.estimate import training_seconds
from lscnet_jax.workflows.train import publish

_MOST_PROCESSES = 8  # Each takes about a gigabyte.
_WORTH_A_PROCESS_SECONDS = 5


class Job(NamedTuple):
    name: str
    run: Run
    shards: Shards
    folds: Sequence[str]

    def seconds(self) -> float:
        return sum(training_seconds(self.run, self.run.split(fold)) for fold in self.folds)

    def command(self, cache: PathLike | None) -> list[str]:
        flags = {"data": self.shards.folder, "workdir": self.run.folder, "cache": cache}
        flags |= {"folds": tuple(self.folds)} | flatten(self.run.config.to_dict(), "config.")
        written = {k: ",".join(v) if isinstance(v, tuple) else v for k, v in flags.items()}
        options = [f"--{name}={value}" for name, value in written.items() if value is not None]
        return [sys.executable, "-m", "lscnet_jax", "train", "--quiet", *options]


def _in_processes(jobs: Sequence[Job], cores: Sequence[int], cache: PathLike | None) -> None:
    free, children = queue.SimpleQueue[int](), []
    for core in cores:
        free.put(core)

    def work(job: Job) -> None:
        os.sched_setaffinity(0, {core := free.get()})  # Only this thread, and so its child.
        command = job.command(cache)
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        children.append(child)
        messages = child.communicate()[1].decode(errors="replace").strip()
        free.put(core)
        if child.returncode:
            raise LscnetError(f"{job.name} failed with status {child.returncode}: {messages}")
        if messages:
            log.warning("%s: %s", job.name, messages)

    pool = ThreadPoolExecutor(len(cores))
    try:
        with progress(f"{len(cores)} runs at a time", len(jobs), "run") as bar:
            for done in as_completed([pool.submit(work, job) for job in jobs]):
                done.result()
                bar.update()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for child in children:
            child.terminate()  # It saves before it stops.
        pool.shutdown()


def train_all(jobs: Sequence[Job], cache: PathLike | None) -> None:
    """Finish each job's folds. Jobs of one variant should be neighbours, to share a program."""
    jobs = list({job.run.folder: job for job in jobs if job.folds}.values())
    for job in jobs:
        job.run.claim()
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    cores = cores[:_MOST_PROCESSES]
    if jax.default_backend() == "cpu" and 1 < len(cores) <= len(jobs):
        longest_first = sorted(jobs, key=Job.seconds, reverse=True)
        if longest_first[0].seconds() >= _WORTH_A_PROCESS_SECONDS:
            return _in_processes(longest_first, cores, cache)
    for number, job in enumerate(jobs, 1):
        log.info("Run %d of %d: %s", number, len(jobs), job.name)
        Trainer(job.run, job.shards).train([job.run.split(fold) for fold in job.folds])
        publish(job.run)
