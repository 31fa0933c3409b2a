"""Showing and pruning the cache."""

from pathlib import Path
from typing import NamedTuple

from lscnet_jax.errors import ConfigError
from lscnet_jax.store.cache import DOWNLOADS, limit_bytes, sweep
from lscnet_jax.system.cache_entries import CacheEntry
from lscnet_jax.system.files import PathLike, local_cache_folder


class CacheContents(NamedTuple):
    folder: Path
    entries: list[CacheEntry]
    removed: list[CacheEntry]
    limit_bytes: float
    """Of the shards."""


def cache(
    *, prune: bool = False, downloads: bool = False, cache: PathLike | None = None
) -> CacheContents:
    """What this machine's cache holds.

    `prune` first removes all that can be made again, and with `downloads` the downloaded data
    sets too. What a running job uses stays.
    """
    if downloads and not prune:
        raise ConfigError("--downloads goes with --prune.")
    folder, limit = local_cache_folder(cache), limit_bytes()
    kept, removed = sweep(folder, lambda entry: prune and (downloads or entry.kind != DOWNLOADS))
    return CacheContents(folder, kept, removed, limit)
