"""Marking what a job uses in the cache, so that no other job prunes it.

A lease is a file lock, so it ends with its process, however that ends.
"""

import contextlib
import os
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

_LEASES = ".leases"


def _gate(cache: Path) -> BaseFileLock:
    """Held while a lease is taken and while the cache is pruned, so that the two never overlap."""
    return FileLock(cache / _LEASES / "gate.lock")


def _end(lock: BaseFileLock) -> None:
    lock.release()
    with contextlib.suppress(OSError):
        Path(lock.lock_file).unlink()


class Lease:
    """Keeps a folder of the cache for as long as this object lives. It need not exist yet."""

    def __init__(self, cache: Path, folder: Path) -> None:
        name = f"{folder.name}.{uuid.uuid4().hex}.lease.lock"
        lock = FileLock(cache / _LEASES / name, thread_local=False)
        with contextlib.suppress(OSError):  # A cache that we cannot write to can still be read.
            with _gate(cache):
                lock.acquire()
            weakref.finalize(self, _end, lock)
            os.utime(folder)  # The least recently used go first.


@contextlib.contextmanager
def leased_names(cache: Path) -> Iterator[set[str]]:
    """The names of the folders that running jobs use. No job can take a lease during the block."""
    with _gate(cache):
        names = set()
        for path in (cache / _LEASES).glob("*.lease.lock"):
            lock = FileLock(path)
            try:
                lock.acquire(blocking=False)
            except Timeout, PermissionError:
                names.add(path.name.partition(".")[0])
            else:
                _end(lock)
        yield names
