"""Paths, whole-file writes, versioned JSON documents and locks, on disk or in a bucket."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import filelock
import platformdirs
import xxhash
from etils import epath

from lscnet_jax.errors import StoreError
from lscnet_jax.features.frames import EXTRACTOR_VERSION
from lscnet_jax.progress import log
from lscnet_jax.store.migrations import VERSION, upgraded

PathLike = str | os.PathLike[str]


class DamagedError(StoreError):
    """A file does not hold what was written to it."""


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


def digest(content: Any) -> str:
    """A short hash of bytes, or of anything that JSON can hold."""
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return xxhash.xxh3_64_hexdigest(data)


def write_document(
    path: epath.Path, kind: str, content: dict[str, Any], *, sync: bool = True
) -> None:
    """JSON with its format's name and version, and a checksum of the rest."""
    header = {"format": f"lscnet-{kind}", "version": VERSION, "checksum": digest(content)}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in (header | content).items())
    write_whole(path, "{\n" + ",\n".join(lines) + "\n}\n", sync=sync)


def read_document(path: epath.Path, kind: str) -> dict[str, Any]:
    """A document's content in today's format, whichever release wrote it."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        raise DamagedError(f"{path} is damaged: it is not JSON.") from None
    if not isinstance(content, dict) or content.pop("format", None) != f"lscnet-{kind}":
        raise DamagedError(f"{path} is damaged, or was not written by lscnet-jax.")
    if not isinstance(found := content.pop("version", None), int) or found < 1:
        raise DamagedError(f"{path} is damaged: it has no format version.")
    if found > VERSION:
        raise StoreError(
            f"{path} has format version {found}, from a newer release; this release reads up to "
            f"version {VERSION}. Upgrade lscnet-jax."
        )
    if content.pop("checksum", None) != digest(content):
        raise DamagedError(f"{path} is damaged or was edited: its checksum does not match.")
    return upgraded(kind, found, content)


def check_extractor(found: int, path: epath.Path) -> None:
    """Refuse features, or a model of them, that our front end would not reproduce."""
    if found != EXTRACTOR_VERSION:
        raise StoreError(
            f"{path} was made with version {found} of the feature extractor, and this release has "
            f"version {EXTRACTOR_VERSION}. Upgrade lscnet-jax."
        )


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
