"""Work on threads, and for large jobs in processes, which share no interpreter lock."""

import contextlib
import functools
import gc
import itertools
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection

from lscnet_jax.config import parts
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import log

_CORES = "LSCNET_CORES"


def cores() -> int:
    """The number of cores that this process may run on, or a worker's share of them."""
    if share := os.environ.get(_CORES):
        return int(share)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int | None = None
) -> Generator[Result]:
    """Like `map`, on threads. It runs only a little ahead, so memory stays bounded."""
    threads = threads or min(cores(), 12)
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _start_worker(
    lifeline: Connection, grace_s: float, cache: PathLike | None, own_parts: dict[str, parts.Part]
) -> None:
    from lscnet_jax.system.tuning import tune_process

    def end_with_parent() -> None:
        lifeline.poll(None)  # Until the parent closes its end, or dies.
        os.kill(os.getpid(), signal.SIGTERM)  # Training takes this as its cue to save.
        time.sleep(grace_s)
        os._exit(1)

    gc.set_threshold(100_000)
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent decides what these mean.
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    log.setLevel(logging.WARNING)
    parts.adopt(own_parts)
    tune_process(cache)


@contextlib.contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """A process inherits blocked signals, which covers the time before it can ignore them."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Its first start unblocks the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _environment(processes: int) -> dict[str, str]:
    share = str(-(-cores() // processes))
    threads = dict.fromkeys((_CORES, "PJRT_NPROC", "OPENBLAS_NUM_THREADS"), share)
    devices = os.environ.get("JAX_NUM_CPU_DEVICES", share)
    return threads | {"JAX_NUM_CPU_DEVICES": devices, "JAX_PLATFORMS": "cpu"}


def process_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    processes: int,
    cache: PathLike | None = None,
    *,
    grace_s: float = 0,
) -> Generator[Result]:
    """Results as they finish, from new, tuned processes that use the CPU only.

    They end when this one stops or dies, after SIGTERM and up to `grace_s` to save their work.
    """
    from loky import ProcessPoolExecutor, wrap_non_picklable_objects

    theirs, lifeline = multiprocessing.Pipe(duplex=False)
    start = wrap_non_picklable_objects(
        functools.partial(
            _start_worker, grace_s=grace_s, cache=cache, own_parts=parts.for_workers()
        )
    )
    pool = ProcessPoolExecutor(
        processes, initializer=start, initargs=(theirs,), env=_environment(processes)
    )
    waiting, running = iter(items), set[Future[Result]]()
    try:
        while True:
            with _children_deaf_to_ctrl_c():
                free = itertools.islice(waiting, processes - len(running))
                running |= {pool.submit(function, item) for item in free}
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)
    finally:
        if running and grace_s:
            lifeline.close()
            wait(running, grace_s)
        pool.shutdown(kill_workers=True)
        lifeline.close()
        theirs.close()
