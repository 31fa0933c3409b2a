"""One thing in the cache, and which things go first when there are too many."""

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class CacheEntry(NamedTuple):
    kind: str
    """`shards`, `compiled`, `hashes` or `downloads`."""
    path: Path
    size_bytes: int
    used_at: float
    """When a job last used it, in seconds since 1970."""
    in_use: bool = False


def entry_of(kind: str, path: Path, members: Iterable[Path]) -> CacheEntry:
    """An entry with the size of `members` and all below them. Other jobs may remove any of it."""
    size_bytes, used_at = 0, 0.0
    for member in members:
        with contextlib.suppress(OSError):
            files = member.rglob("*") if member.is_dir() else [member]
            size_bytes += sum(file.lstat().st_size for file in files if file.is_file())
    with contextlib.suppress(OSError):
        used_at = path.stat().st_mtime
    return CacheEntry(kind, path, size_bytes, used_at)


def beyond_limit(entries: Iterable[CacheEntry], limit_bytes: float) -> list[CacheEntry]:
    """The least recently used entries, which must go for the rest to fit."""
    ranked = sorted(entries, key=lambda entry: (entry.in_use, entry.used_at), reverse=True)
    totals = itertools.accumulate(entry.size_bytes for entry in ranked)
    pairs = zip(ranked, totals, strict=True)
    return [entry for entry, total in pairs if total > limit_bytes and not entry.in_use]
