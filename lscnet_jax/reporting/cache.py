"""What `lscnet cache` prints."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from lscnet_jax.reporting.tables import Table
from lscnet_jax.store.cache import DOWNLOADS, SHARDS
from lscnet_jax.store.hashes import HASHES
from lscnet_jax.system import compiled
from lscnet_jax.system.cache_entries import CacheEntry


def size_of(entries: Sequence[CacheEntry]) -> str:
    return tqdm.format_sizeof(sum(entry.size_bytes for entry in entries), "B")


def describe_cache(folder: Path, entries: Sequence[CacheEntry], limit_bytes: float) -> str:
    limits = {
        SHARDS: f"{limit_bytes / 1e9:g}GB",
        HASHES: "with the shards",
        compiled.COMPILED: f"{compiled.LIMIT_BYTES / 1e9:g}GB",
        DOWNLOADS: "none",
    }
    rows = []
    for kind, limit in limits.items():
        own = [entry for entry in entries if entry.kind == kind]
        rows.append([kind, len(own), sum(entry.in_use for entry in own), size_of(own), limit])
    table = Table(["Kind", "Entries", "In use", "Size", "Limit"], rows)
    return f"{folder}: {size_of(entries)}\n{table.text()}"
