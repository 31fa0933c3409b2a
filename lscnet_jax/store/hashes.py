"""Hashes of files' content, remembered so that only files whose times change are read again."""

import contextlib
import os
import stat
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from etils import epath

from lscnet_jax.audio.recording import file_identity
from lscnet_jax.errors import StoreError
from lscnet_jax.store.documents import read_document, write_document
from lscnet_jax.system.progress import progress
from lscnet_jax.system.workers import ordered_map

HASHES = "hashes"
_CLOCK_TICK_NS = 2 * 10**9  # On FAT. A second change within a tick leaves a file's times alone.
_FILES_A_TASK = 64


@dataclass(frozen=True)
class _Document:
    files: dict[str, str]
    """Hashes by stamp."""


def _stamp(path: str) -> str | None:
    """What changes whenever a file does. None where that cannot be relied on."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode) or time.time_ns() - status.st_ctime_ns < _CLOCK_TICK_NS:
        return None
    # The change time too, since a copy can keep a file's size and modification time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {path}"


def _hash_of(path: str) -> str:
    """Empty for a file that cannot be read. Extraction says why."""
    try:
        return file_identity(path) if Path(path).is_file() else ""
    except OSError:
        return ""


def _hashes_of(paths: Sequence[str]) -> dict[str, str]:
    tasks = [paths[i : i + _FILES_A_TASK] for i in range(0, len(paths), _FILES_A_TASK)]
    hashes: dict[str, str] = {}
    with progress("checking", len(paths), "file") as bar:
        for found in ordered_map(lambda task: {path: _hash_of(path) for path in task}, tasks):
            hashes |= found
            bar.update(len(found))
    return hashes


def content_hashes(paths: Sequence[str], memory: Path) -> list[str]:
    """A hash of each file. `memory` is a document that only saves time: it may be lost."""
    remembered: dict[str, str] = {}
    with contextlib.suppress(OSError, StoreError):
        remembered = read_document(epath.Path(memory), HASHES, _Document).files
    stamps = {path: _stamp(path) for path in paths}
    hashes = {
        path: remembered[stamp] for path, stamp in stamps.items() if stamp and stamp in remembered
    }
    hashes |= _hashes_of([path for path in paths if path not in hashes])

    lasting = {stamp: hashes[path] for path, stamp in stamps.items() if stamp and hashes[path]}
    if lasting != remembered:
        with contextlib.suppress(OSError, StoreError):
            write_document(epath.Path(memory), HASHES, _Document(lasting), sync=False)
    return [hashes[path] for path in paths]
