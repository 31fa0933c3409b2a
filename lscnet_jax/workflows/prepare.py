"""Audio to TFRecord shards, cached by everything that goes into them."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from etils import epath

from lscnet_jax import datasets, hosts
from lscnet_jax.config import FeatureConfig, differences
from lscnet_jax.datasets.clips import Dataset
from lscnet_jax.errors import ConfigError, LscnetError, StoreError
from lscnet_jax.parallel import ordered_map
from lscnet_jax.presets import ConfigLike, load_config
from lscnet_jax.progress import log
from lscnet_jax.store import files, swapping
from lscnet_jax.store.cache import DOWNLOAD_FOLDER, SHARDS, lease_on, limit_bytes, trim
from lscnet_jax.store.files import DamagedError, PathLike
from lscnet_jax.store.leases import Lease
from lscnet_jax.store.shards import LOCK, MANIFEST, PARTS, SHARD_PATTERN, Shards, find_damage
from lscnet_jax.workflows import sharding
from lscnet_jax.workflows.inspection import refuse_bad_clips
from lscnet_jax.workflows.shard_keys import key_of

Columns = Mapping[str, str] | str | None
"""Roles to a table's headings, as a mapping or as `--columns` is written."""


def is_prepared(data: PathLike) -> bool:
    return files.is_remote(data) or (Path(data).expanduser() / MANIFEST).is_file()


def read_audio_source(source: Mapping[str, Any], cache: PathLike | None) -> Dataset:
    """The data set that a shard folder's `source` describes."""
    downloads = files.local_cache_folder(cache) / DOWNLOAD_FOLDER
    reading = {key: source.get(key) for key in ("group_by", "columns")}
    return datasets.read_dataset(source["data"], downloads, **reading)


@contextlib.contextmanager
def _holding(folder: epath.Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with hosts.together():
            if hosts.is_primary():
                stack.enter_context(files.locked(folder / LOCK))
        yield


def _damage(shards: Shards) -> dict[int, str]:
    """What is wrong with this host's share of the shards, by number. Every record is checked."""

    def damage_of(number: int) -> str | None:
        return find_damage(shards.paths[number], shards.shards[number].offsets)

    own = hosts.share(range(len(shards.shards)))
    found = zip(own, ordered_map(damage_of, own), strict=True)
    return {number: cause for number, cause in found if cause}


def _mend(shards: Shards, audio: Callable[[], Dataset]) -> None:
    with hosts.together():
        if damage := _damage(shards):
            sharding.mend(shards, damage, functools.cache(audio))


def _leased(shards: Shards, *leases: Lease | None) -> Shards:
    return dataclasses.replace(shards, leases=(*shards.leases, *filter(None, leases)))


def _open_prepared(folder: epath.Path, features: FeatureConfig, cache: PathLike | None) -> Shards:
    lease = lease_on(folder)
    shards = Shards.open(folder)
    stored, asked = ({"features": dataclasses.asdict(f)} for f in (shards.features, features))
    if unlike := differences(stored, asked):
        raise ConfigError(
            f"The shards in {folder} have other feature settings: {'; '.join(unlike)}. Use the "
            "config that they were prepared with, or prepare them again."
        )
    with hosts.together():
        seems_damaged = bool(_damage(shards))
    if any(hosts.exchange(seems_damaged)):
        # Another job may be swapping new shards in. Nobody does in a read-only folder.
        is_writable = hosts.exchange(os.access(folder, os.W_OK))[0]
        with _holding(folder) if is_writable else contextlib.nullcontext():
            shards = Shards.open(folder)
            _mend(shards, lambda: read_audio_source(shards.source, cache))
    return _leased(shards, lease)


def _stored(folder: epath.Path) -> Shards | None:
    try:
        return Shards.open(folder) if (folder / MANIFEST).exists() else None
    except DamagedError as error:
        log.warning("%s Preparing the shards again.", error)
        return None


def _refuse_foreign(folder: epath.Path) -> None:
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    if PARTS in names or all(name.startswith(".") for name in names):
        return
    # Another program's shards.json is not ours to replace, and ours may be damaged.
    if MANIFEST not in names or not (any(folder.glob(SHARD_PATTERN)) or _has_our_manifest(folder)):
        raise StoreError(f"{folder} holds other files. Give --out a new or empty folder.")


def _has_our_manifest(folder: epath.Path) -> bool:
    return b"lscnet-shards" in (folder / MANIFEST).read_bytes()


def _settled(folder: epath.Path) -> Shards | None:
    """The folder's shards, after finishing any swap that a killed job began."""
    with hosts.together():
        shards = _stored(folder)
    if not shards or not swapping.is_staged(shards):
        return shards
    with hosts.together():
        if hosts.is_primary():
            swapping.finish_swap(shards)
    return swapping.settled(shards)


@dataclasses.dataclass(frozen=True)
class _Request:
    """What is to be prepared, wherever the shards go."""

    dataset: Dataset
    features: FeatureConfig
    source: dict[str, Any]
    skip_bad: bool
    cache: PathLike | None

    def reuse(self, shards: Shards) -> Shards:
        if not self.skip_bad:
            refuse_bad_clips(shards.catalog.skipped)
        _mend(shards, lambda: self.dataset)
        return shards

    def build(self, folder: epath.Path, key: str) -> Shards:
        return sharding.build(
            folder, self.dataset, self.features, self.source, key, self.skip_bad, self.cache
        )


def _in_cache(request: _Request, key: str) -> Shards:
    cache, most_bytes = files.cache_folder(request.cache), limit_bytes()
    folder = cache / SHARDS / key
    lease = lease_on(folder)
    with _holding(folder):
        if not (shards := _settled(folder)):
            shards = request.build(folder, key)
            if hosts.is_primary() and not files.is_remote(cache):
                trim(Path(cache), most_bytes)
            return _leased(shards, lease)
        if not sharding.has_recovered_clips(shards, request.dataset):
            return _leased(request.reuse(shards), lease)
    # Running jobs may be reading these shards, so the fuller set gets a folder of its own.
    return _in_cache(request, files.digest(key))


def _in_folder(request: _Request, key: str, folder: epath.Path) -> Shards:
    with _holding(folder):
        if not (shards := _settled(folder)):
            return request.build(folder, key)
        if shards.key == key and not sharding.has_recovered_clips(shards, request.dataset):
            return request.reuse(shards)
        if (held := shards.source["data"]) != request.source["data"]:
            raise StoreError(f"{folder} holds shards of {held}. Choose another --out.")
        if shards.features != request.features:
            raise StoreError(f"{folder} holds shards with other features. Choose another --out.")
        try:
            return request.build(folder, key)
        except (LscnetError, OSError):
            with contextlib.suppress(OSError):
                if hosts.is_primary() and not swapping.is_staged(Shards.open(folder)):
                    swapping.clear_leftovers(folder)
            raise


def prepare(
    data: PathLike = "demo",
    config: ConfigLike = "quick",
    *,
    overrides: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    cache: PathLike | None = None,
    group_by: str | None = None,
    columns: Columns = None,
    skip_bad: bool = False,
) -> Shards:
    """Extract a data set's features into shards, in the cache or in `out`, unless they are there.

    `data` is a name, or the path of a release, class folders, a CSV file or prepared shards.
    """
    features, data = load_config(config, overrides).features, os.fspath(data)
    if is_prepared(data):
        if out or group_by or columns:
            raise ConfigError(
                f"{data} is prepared already: --out, --group-by and --columns need the audio."
            )
        return _open_prepared(files.as_path(data), features, cache)

    if out:
        _refuse_foreign(files.as_path(out))
    path = Path(data).expanduser()
    where = data.lower() if datasets.is_name(data) else str(path.parent.resolve() / path.name)
    columns = datasets.parse_columns(columns) if isinstance(columns, str) else columns
    source = {"data": where, "group_by": group_by, "columns": dict(columns) if columns else None}
    local_cache = files.local_cache_folder(cache)
    downloads = local_cache / DOWNLOAD_FOLDER
    is_downloaded = datasets.is_name(data) or Path(where).is_relative_to(downloads)
    lease = Lease(local_cache, downloads) if is_downloaded else None
    with hosts.together():
        dataset = read_audio_source(source, cache)
    request = _Request(dataset, features, source, skip_bad, cache)
    key = key_of(dataset, features, where, local_cache)
    shards = _in_folder(request, key, files.as_path(out)) if out else _in_cache(request, key)
    return _leased(shards, lease)
