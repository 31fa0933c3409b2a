"""What the user has asked to train, before the data has had its say."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self

from lscnet_jax.config import Config
from lscnet_jax.store.run import Run, Start
from lscnet_jax.store.shards import Shards
from lscnet_jax.system.files import PathLike
from lscnet_jax.training.checks import check_own_parts, check_start
from lscnet_jax.training.fitting import fitted
from lscnet_jax.training.starts import StartingModel


class Recipe(NamedTuple):
    config: Config
    given: frozenset[str]
    """The settings that are not to be chosen from the data."""
    start: StartingModel | None

    @classmethod
    def of(
        cls,
        config: Config,
        given: frozenset[str],
        changes: Mapping[str, object],
        start: StartingModel | None,
    ) -> Self:
        """`config` with `changes`, as the start allows them, and checked."""
        if start:
            changes = {**changes, **start.own_window(config, given, changes)}
            config = start.adopt(config, changes)
            given = start.settings_fixed(given.union(changes), changes)
        else:
            config, given = config.override(changes).pinned(), given.union(changes)
        check_start(config, start is not None)
        check_own_parts(config)
        return cls(config, given, start)

    @property
    def start_record(self) -> Start | None:
        return self.start.record if self.start else None

    def run_on(self, shards: Shards, folder: PathLike) -> Run:
        config, chosen = fitted(self.config, shards.features, shards.catalog, self.given)
        return dataclasses.replace(
            Run.on(shards, config, folder, self.start_record), chosen=tuple(chosen)
        )
