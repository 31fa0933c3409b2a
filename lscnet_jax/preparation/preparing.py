"""Audio to TFRecord shards, cached by everything that goes into them."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from etils import epath

from lscnet_jax import datasets
from lscnet_jax.config import Config, FeatureConfig, differences
from lscnet_jax.datasets.clips import Dataset
from lscnet_jax.errors import ConfigError, DamagedError, DataError, LscnetError, StoreError
from lscnet_jax.preparation import sharding
from lscnet_jax.preparation.fitting import CHOSEN, fit_features
from lscnet_jax.preparation.inspection import refuse_bad_clips
from lscnet_jax.preparation.keys import key_of
from lscnet_jax.preparation.requests import downloads_of, is_prepared, read_requested
from lscnet_jax.preparation.sounds import Sound, sounds_of
from lscnet_jax.store import swapping
from lscnet_jax.store.cache import SHARDS, lease_on, limit_bytes, trim
from lscnet_jax.store.catalog import DataRequest
from lscnet_jax.store.changes import describe_changes
from lscnet_jax.store.leases import Lease
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import LOCK, MANIFEST, PARTS, SHARD_PATTERN, Shards, find_damage
from lscnet_jax.system import files, hosts
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import log
from lscnet_jax.system.workers import ordered_map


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


def _unlike(shards: Shards, features: FeatureConfig) -> list[str]:
    stored, asked = (Config(each).in_effect().to_dict() for each in (shards.features, features))
    return differences(stored, asked)


def _open_prepared(folder: epath.Path, features: FeatureConfig, cache: PathLike | None) -> Shards:
    lease = lease_on(folder)
    shards = Shards.open(folder)
    if unlike := _unlike(shards, features):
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
            _mend(shards, lambda: read_requested(shards.request, cache))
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
    hosts.on_primary(lambda: swapping.finish_swap(shards))
    return swapping.settled(shards)


@dataclasses.dataclass(frozen=True)
class _Order:
    """What is to be prepared, wherever the shards go."""

    dataset: Dataset
    features: FeatureConfig
    request: DataRequest
    skip_bad: bool
    cache: PathLike | None

    def reuse(self, shards: Shards) -> Shards:
        if not self.skip_bad:
            refuse_bad_clips(shards.catalog.skipped)
        _mend(shards, lambda: self.dataset)
        return shards

    def build(self, folder: epath.Path, key: str) -> Shards:
        return sharding.build(
            folder, self.dataset, self.features, self.request, key, self.skip_bad, self.cache
        )


def _in_cache(order: _Order, key: str) -> Shards:
    cache, most_bytes = files.cache_folder(order.cache), limit_bytes()
    folder = cache / SHARDS / key
    lease = lease_on(folder)
    with _holding(folder):
        if not (shards := _settled(folder)):
            shards = order.build(folder, key)
            if hosts.is_primary() and not files.is_remote(cache):
                trim(Path(cache), most_bytes)
            return _leased(shards, lease)
        if not sharding.has_recovered_clips(shards, order.dataset):
            return _leased(order.reuse(shards), lease)
    # Running jobs may be reading these shards, so the fuller set gets a folder of its own.
    return _in_cache(order, files.digest(key))


def _in_folder(order: _Order, key: str, folder: epath.Path) -> Shards:
    with _holding(folder):
        if not (shards := _settled(folder)):
            return order.build(folder, key)
        if shards.key == key and not sharding.has_recovered_clips(shards, order.dataset):
            return order.reuse(shards)
        if shards.request.names != order.request.names:
            held = ", ".join(shards.request.names)
            raise StoreError(f"{folder} holds shards of {held}. Choose another --out.")
        if shards.features != order.features:
            raise StoreError(f"{folder} holds shards with other features. Choose another --out.")
        try:
            return order.build(folder, key)
        except LscnetError, OSError:
            with contextlib.suppress(OSError):
                if hosts.is_primary() and not swapping.is_staged(Shards.open(folder)):
                    swapping.clear_leftovers(folder)
            raise


class Data:
    """The data that the user asked for. It is read once, for any number of front ends."""

    def __init__(self, request: DataRequest, cache: PathLike | None, skip_bad: bool) -> None:
        self.request, self._cache, self._skip_bad = request, cache, skip_bad
        self.is_prepared = is_prepared(request.data)
        self._lease: Lease | None = None
        self._shards: dict[FeatureConfig, Shards] = {}

    @functools.cached_property
    def dataset(self) -> Dataset:
        downloads = downloads_of(self._cache)
        if any(
            datasets.is_name(each) or Path(each).is_relative_to(downloads)
            for each in self.request.names
        ):
            self._lease = Lease(downloads.parent, downloads)
        with hosts.together():
            dataset = read_requested(self.request, self._cache)
        return dataset

    @functools.cached_property
    def _stored(self) -> Shards:
        return Shards.open(files.as_path(self.request.data))

    @functools.cached_property
    def _sounds(self) -> list[Sound]:
        return list(sounds_of(self.dataset))

    @property
    def name(self) -> str:
        return (self._stored.catalog if self.is_prepared else self.dataset).origin.name

    def fitting(self, features: FeatureConfig, given: Collection[str]) -> FeatureConfig:
        """`features`, with the settings that are not `given` as the sounds call for."""
        if not self.is_prepared:
            return fit_features(self.dataset, lambda: self._sounds, features, given)
        free = (name for name in CHOSEN if f"features.{name}" not in given)
        stored = self._stored.features
        return (
            features
            if stored.is_efficientat
            else dataclasses.replace(features, **{name: getattr(stored, name) for name in free})
        )

    def _prepare(self, features: FeatureConfig, out: PathLike | None) -> Shards:
        if self.is_prepared:
            if out:
                raise ConfigError(
                    f"{self.request.data} is prepared already: --out needs the audio."
                )
            return _open_prepared(files.as_path(self.request.data), features, self._cache)
        if out:
            _refuse_foreign(files.as_path(out))
        order = _Order(self.dataset, features, self.request, self._skip_bad, self._cache)
        key = key_of(
            self.dataset, features, self.request.data, files.local_cache_folder(self._cache)
        )
        shards = _in_folder(order, key, files.as_path(out)) if out else _in_cache(order, key)
        return _leased(shards, self._lease)

    def shards(self, features: FeatureConfig, out: PathLike | None = None) -> Shards:
        """As they are found, in the cache or in `out`, or extracted afresh."""
        if out or features not in self._shards:
            self._shards[features] = self._prepare(features, out)
        return self._shards[features]

    def shards_if_offered(self, features: FeatureConfig) -> Shards | None:
        """None where the data is shards with other features."""
        is_other = self.is_prepared and _unlike(self._stored, features)
        return None if is_other else self.shards(features)


def shards_of_run(run: Run, cache: PathLike | None) -> Shards:
    """The shards that a run was trained on, prepared again if they are gone."""
    request = DataRequest(run.shards_folder) if is_prepared(run.shards_folder) else run.request
    shards = Data(request, cache, skip_bad=True).shards(run.config.features)
    if not (arranged := shards.in_order_of(run.catalog)):
        changes = "; ".join(describe_changes(run.catalog, shards.catalog))
        raise DataError(
            f"The data has changed since {run.folder} was trained: {changes}. To score the data "
            "as it is now, pass it as --data."
        )
    return arranged
