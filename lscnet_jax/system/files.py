"""Paths, whole-file writes and locks, on disk or in a bucket."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import filelock
import platformdirs
import xxhash
from etils import epath

from lscnet_jax.errors import StoreError
from lscnet_jax.system.progress import log

PathLike = str | os.PathLike[str]


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def as_path(path: PathLike) -> epath.Path:
    """An absolute local path, or an address such as `gs://bucket/folder`."""
    return epath.Path(path if is_remote(path) else Path(path).expanduser().resolve())


def cache_folder(chosen: PathLike | None = None) -> epath.Path:
    return as_path(
        chosen or os.environ.get("LSCNET_CACHE") or platformdirs.user_cache_dir("lscnet")
    )


def local_cache_folder(chosen: PathLike | None = None) -> Path:
    """The cache for what must be on this machine: audio, and compiled programs."""
    folder = cache_folder(chosen)
    return platformdirs.user_cache_path("lscnet") if is_remote(folder) else Path(folder)


@contextlib.contextmanager
def whole_file(path: epath.Path, *, sync: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes its name only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if sync and not is_remote(path):
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink(missing_ok=True)


def write_whole(path: epath.Path, content: bytes | str, *, sync: bool = True) -> None:
    with whole_file(path, sync=sync) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def digest(content: object) -> str:
    """A short hash of bytes, or of anything that JSON can hold."""
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return xxhash.xxh3_64_hexdigest(data)


@contextlib.contextmanager
def locked(path: epath.Path) -> Iterator[None]:
    """Hold a lock that ends with the process, however it ends. Buckets have no locks."""
    if is_remote(path):
        yield
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=2)
    except filelock.Timeout:
        log.warning("Waiting for another job that holds %s", path)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
