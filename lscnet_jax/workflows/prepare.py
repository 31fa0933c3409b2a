"""Audio to TFRecord shards, cached by everything that goes into them."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from etils import epath

from lscnet_jax import datasets, hosts, runtime
from lscnet_jax.config import FeatureConfig, differences
from lscnet_jax.datasets.clips import Dataset
from lscnet_jax.errors import ConfigError, StoreError
from lscnet_jax.features.frames import EXTRACTOR_VERSION
from lscnet_jax.parallel import ordered_map
from lscnet_jax.presets import ConfigLike, load_config
from lscnet_jax.progress import log
from lscnet_jax.store import files
from lscnet_jax.store.files import DamagedError, PathLike
from lscnet_jax.store.shards import MANIFEST, Shards, find_damage
from lscnet_jax.workflows import sharding
from lscnet_jax.workflows.inspection import refuse_bad_clips

Columns = Mapping[str, str] | str | None
"""Roles to a table's headings, as a mapping or as `--columns` is written."""


def is_prepared(data: PathLike) -> bool:
    return files.is_remote(data) or (Path(data).expanduser() / MANIFEST).is_file()


def read_audio_source(source: Mapping[str, Any], cache: PathLike | None) -> Dataset:
    """The data set that a shard folder's `source` describes."""
    downloads = files.local_cache_folder(cache) / "data"
    reading = {key: source.get(key) for key in ("group_by", "columns")}
    return datasets.read_dataset(source["data"], downloads, **reading)


def _key(dataset: Dataset, features: FeatureConfig) -> str:
    @functools.cache
    def version(path: str) -> list[int]:
        # The change time too, since a copy can keep a file's size and modification time.
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            return []
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    clips = [
        [c.id, c.path, c.label, c.fold, c.group, c.start_s, c.end_s, *version(c.path)]
        for c in dataset.clips
    ]
    settings = [dataclasses.asdict(each) for each in (features, dataset.origin)]
    return hosts.exchange(files.digest([EXTRACTOR_VERSION, settings, clips]))[0]


@contextlib.contextmanager
def _holding(folder: epath.Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with hosts.together():
            if hosts.is_primary():
                stack.enter_context(files.locked(folder / ".lock"))
        yield


def _check(shards: Shards, audio: Callable[[], Dataset], cache: PathLike | None) -> None:
    """Check every record, and rebuild the shards that fail."""

    def damage_of(number: int) -> str | None:
        return find_damage(shards.paths[number], shards.shards[number].offsets)

    with hosts.together():
        own = hosts.share(range(len(shards.shards)))
        found = zip(own, ordered_map(damage_of, own), strict=True)
        if damage := {number: cause for number, cause in found if cause}:
            runtime.start(cache)
            sharding.mend(shards, damage, functools.cache(audio))


def _open_prepared(folder: epath.Path, features: FeatureConfig, cache: PathLike | None) -> Shards:
    shards = Shards.open(folder)
    stored, asked = ({"features": dataclasses.asdict(f)} for f in (shards.features, features))
    if unlike := differences(stored, asked):
        raise ConfigError(
            f"The shards in {folder} have other feature settings: {'; '.join(unlike)}. Use the "
            "config that they were prepared with, or prepare them again."
        )
    _check(shards, lambda: read_audio_source(shards.source, cache), cache)
    return shards


def _stored(folder: epath.Path) -> Shards | None:
    try:
        return Shards.open(folder) if (folder / MANIFEST).exists() else None
    except DamagedError as error:
        log.warning("%s Preparing the shards again.", error)
        return None


def _refuse_foreign(folder: epath.Path) -> None:
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    if not {MANIFEST, sharding.PARTS} & set(names) and any(n[0] != "." for n in names):
        raise StoreError(f"{folder} holds other files. Give --out a new or empty folder.")


def _clear(folder: epath.Path, key: str) -> None:
    """Remove outdated shards. The folder of parts goes on marking this folder as ours."""
    (folder / sharding.PARTS / key).mkdir(parents=True, exist_ok=True)
    for path in [folder / MANIFEST, *folder.glob("lscnet-*.tfrecord-*")]:
        path.unlink(missing_ok=True)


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
    with hosts.together():
        dataset = read_audio_source(source, cache)
    key = _key(dataset, features)
    folder = files.as_path(out) if out else files.cache_folder(cache) / "shards" / key

    with _holding(folder):
        with hosts.together():
            shards = _stored(folder)
        if shards and shards.key == key:
            if not skip_bad:
                refuse_bad_clips(shards.catalog.skipped)
            _check(shards, lambda: dataset, cache)
            return shards
        if shards and shards.source["data"] != where:
            raise StoreError(
                f"{folder} holds shards of {shards.source['data']}. Choose another --out."
            )
        if shards and shards.features != features:
            raise StoreError(f"{folder} holds shards with other features. Choose another --out.")
        with hosts.together():
            if hosts.is_primary():
                _clear(folder, key)
        return sharding.build(folder, dataset, features, source, key, skip_bad, cache)
