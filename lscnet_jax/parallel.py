"""Work on threads, and for large jobs in processes, which share no interpreter lock."""

import contextlib
import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import resource_tracker
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_PROCESSES = 5  # Each takes 250 MB or more; further cores go to threads within them.
_CORES = "LSCNET_CORES"


def cores() -> int:
    """The number of cores that this process may run on, or a worker's share of them."""
    if share := os.environ.get(_CORES):
        return int(share)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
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


def _start_worker(parent: int, cache: str | os.PathLike[str] | None) -> None:
    from lscnet_jax.runtime import tune_process

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    gc.set_threshold(100_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    threading.Thread(target=watch, daemon=True).start()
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


def processes_for(tasks: int) -> int:
    """How many workers would each get enough tasks, of some 256 clips, to repay starting."""
    return max(min(cores(), tasks // 2, _MOST_PROCESSES), 1)


def process_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    cache: str | os.PathLike[str] | None = None,
) -> Generator[Result]:
    """Like `map`, in new, tuned processes that use the CPU only and end when this one does."""
    from loky import ProcessPoolExecutor

    workers = processes_for(len(items))
    share = str(-(-cores() // workers))
    names = (_CORES, "PJRT_NPROC", "JAX_NUM_CPU_DEVICES", "OPENBLAS_NUM_THREADS")
    environment = dict.fromkeys(names, share) | {"JAX_PLATFORMS": "cpu"}
    pool = ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(os.getpid(), cache), env=environment
    )
    try:
        with _children_deaf_to_ctrl_c():
            futures = [pool.submit(function, item) for item in items]
        for future in futures:
            yield future.result()
    finally:
        pool.shutdown(kill_workers=True)
