"""Going on with a run that an earlier release began, under its defaults and in its folds."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping

from etils import epath

from lscnet_jax.config import Config, FeatureConfig, agreeing, differences
from lscnet_jax.config.presets import as_of
from lscnet_jax.errors import StoreError
from lscnet_jax.store.migrations import VERSION
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import files
from lscnet_jax.system.progress import log
from lscnet_jax.training.starts import StartingModel

ShardsWith = Callable[[FeatureConfig], Shards | None]


def _stem(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-")[:60]


def default_folder(name: str, identity: str) -> epath.Path:
    """A folder below `runs/` that the same command finds again, and no other command takes."""
    return files.as_path("runs") / f"{_stem(name)}-{identity[:6]}"


def namesakes(name: str) -> list[epath.Path]:
    """The default folders of this name that exist, whatever their hashes."""
    return sorted(files.as_path("runs").glob(f"{_stem(name)}-??????"))


def in_folds_of(stored: Run, shards: Shards) -> Shards:
    """The shards in the folds that an earlier release made of the same clips, if it did."""
    if (
        stored.begun_at_version == VERSION
        or not stored.catalog.has_made_folds
        or not shards.catalog.has_made_folds
        or stored.request.group_by != shards.request.group_by
    ):
        return shards
    return shards.in_order_of(stored.catalog) or shards


def warn_of_earlier_release(folder: epath.Path, kept: list[str]) -> None:
    log.warning(
        "An earlier release began %s, so it keeps its folds and defaults%s. To train under "
        "today's, give a new --workdir.",
        folder,
        f" ({'; '.join(kept)})" if kept else "",
    )


def earlier_runs(folders: Iterable[epath.Path]) -> list[Run]:
    """Those that an earlier release began. Claiming a folder says what is wrong with any other."""
    runs = []
    for folder in folders:
        with contextlib.suppress(StoreError):
            runs.append(Run.open(folder))
    return [run for run in runs if run.begun_at_version < VERSION]


def continued(
    earlier: Iterable[Run],
    settings: Config,
    overridden: Mapping[str, object],
    start: StartingModel | None,
    shards_with: ShardsWith,
) -> tuple[Run, Shards] | None:
    """The one of the `earlier` runs that was begun for this request, if any.

    Their releases chose nothing from the data.
    """

    def adopted(config: Config) -> Config:
        return start.adopt(config, overridden) if start else config

    for stored in earlier:
        chosen = agreeing(settings, stored.config).union(overridden)
        config = adopted(as_of(settings, stored.begun_at_version, chosen))
        if config.identity() != stored.config.identity():
            continue
        if not (offered := shards_with(config.features)):
            continue
        shards = in_folds_of(stored, offered)
        run = Run.on(shards, config, stored.folder, start.record if start else None)
        if run.identity() == stored.identity():
            kept = differences(config.to_dict(), adopted(settings).to_dict())
            warn_of_earlier_release(stored.folder, kept)
            return dataclasses.replace(run, begun_at_version=stored.begun_at_version), shards
    return None
