"""What in the cache is ours, and removing it. Anything that others put there stays."""

import contextlib
import math
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from lscnet_jax.errors import ConfigError
from lscnet_jax.store.hashes import HASHES
from lscnet_jax.store.leases import Lease, leased_names
from lscnet_jax.store.shards import LOCK, MANIFEST, PARTS, SHARD_PATTERN, is_own_name
from lscnet_jax.system import compiled
from lscnet_jax.system.cache_entries import CacheEntry, beyond_limit, entry_of
from lscnet_jax.system.files import PathLike, is_remote

SHARDS, DOWNLOADS = "shards", "downloads"
DOWNLOAD_FOLDER = "data"
_LIMIT_VARIABLE, _DEFAULT_LIMIT_GB = "LSCNET_CACHE_GB", 10
_KEY = re.compile("[0-9a-f]{16}")
_DOWNLOAD = re.compile(
    r"(demo-\d+|ESC-50|UrbanSound8K|UrbanSound8K\.tar\.gz|[0-9a-f]{40}\.zip|mn\d\d_as_\w+\.pt)"
    r"(\.partial(\.tag)?)?"
)


def limit_bytes() -> float:
    text = os.environ.get(_LIMIT_VARIABLE) or str(_DEFAULT_LIMIT_GB)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise ConfigError(f"{_LIMIT_VARIABLE} must be a number of gigabytes, or inf, not {text}.")
    return gigabytes * 1e9


def lease_on(folder: PathLike) -> Lease | None:
    """A lease on a shard folder, if it is in a cache that can be pruned."""
    path = Path(folder)
    if is_remote(folder) or path.parent.name != SHARDS or not _KEY.fullmatch(path.name):
        return None
    return Lease(path.parent.parent, path)


def _named(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return [p for p in folder.glob("*") if pattern.fullmatch(p.name) and not p.is_symlink()]


def _members(kind: str, path: Path) -> list[Path]:
    """The manifest comes first, so that a half removed shard folder counts as missing."""
    if kind != SHARDS:
        return [path]
    own = [member for member in path.glob("*") if is_own_name(member.name)]
    return sorted(own, key=lambda member: member.name != MANIFEST)


def _was_prepared(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in (LOCK, PARTS, SHARD_PATTERN))


def _prepared(cache: Path, leased: set[str]) -> list[CacheEntry]:
    folders = [path for path in _named(cache / SHARDS, _KEY) if _was_prepared(path)]
    shards = [
        entry_of(SHARDS, path, _members(SHARDS, path))._replace(in_use=path.name in leased)
        for path in folders
    ]
    return shards + [entry_of(HASHES, path, [path]) for path in _named(cache / HASHES, _KEY)]


def _all_entries(cache: Path, leased: set[str]) -> list[CacheEntry]:
    downloads = [
        entry_of(DOWNLOADS, path, [path])._replace(in_use=DOWNLOAD_FOLDER in leased)
        for path in _named(cache / DOWNLOAD_FOLDER, _DOWNLOAD)
    ]
    return downloads + _prepared(cache, leased) + compiled.programs_in(cache)


def _remove(entry: CacheEntry) -> None:
    if entry.kind == DOWNLOADS and entry.path.is_dir() and entry.path.suffix != ".partial":
        # Renamed first, since what a kill leaves of a release must not pass for all of it.
        aside = entry.path.with_suffix(".partial")
        shutil.rmtree(aside, ignore_errors=True)
        entry = entry._replace(path=entry.path.rename(aside))
    for member in _members(entry.kind, entry.path):
        if member.is_dir() and not member.is_symlink():
            shutil.rmtree(member)
        else:
            member.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        entry.path.rmdir()


def sweep(
    cache: Path, is_unwanted: Callable[[CacheEntry], bool]
) -> tuple[list[CacheEntry], list[CacheEntry]]:
    """Remove the unwanted entries that no job uses. Returns those kept and those removed."""
    kept: list[CacheEntry] = []
    removed: list[CacheEntry] = []
    if cache.is_dir():
        with leased_names(cache) as leased:
            for entry in _all_entries(cache, leased):
                (removed if is_unwanted(entry) and not entry.in_use else kept).append(entry)
            for entry in removed:
                _remove(entry)
    return kept, removed


def trim(cache: Path, most_bytes: float) -> None:
    """Remove the least recently used shards until the rest fit. Failing to is no job's error."""
    with contextlib.suppress(OSError), leased_names(cache) as leased:
        for entry in beyond_limit(_prepared(cache, leased), most_bytes):
            _remove(entry)
