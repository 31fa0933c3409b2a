"""The trained model that a run starts from."""

import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

from lscnet_jax.config import Config, differences, flatten
from lscnet_jax.config.sections import EFFICIENTAT
from lscnet_jax.errors import ConfigError, DataError
from lscnet_jax.evaluation.recognition import trained_on
from lscnet_jax.inference.loading import load_model
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.arrays import encode_arrays
from lscnet_jax.store.catalog import Catalog
from lscnet_jax.store.run import Start
from lscnet_jax.system.files import PathLike, digest
from lscnet_jax.system.progress import some

_WINDOW = "train.window_frames"


def _users_own(given: frozenset[str], overridden: Collection[str]) -> frozenset[str]:
    """The settings that the user named, apart from a preset, which gives them all."""
    is_preset = given >= set(flatten(Config().to_dict()))
    return frozenset(overridden) if is_preset else given.union(overridden)


class StartingModel(NamedTuple):
    record: Start
    blueprint: Blueprint
    variables: Variables

    @classmethod
    def load(cls, path: PathLike, cache: PathLike | None = None) -> Self:
        """Of a work folder, the refit or else the first fold's model."""
        model = load_model(path, cache=cache)
        history, variables, _ = model.members[0]
        record = Start(
            f"{model.card.data} ({history.name})",
            history.trained_on,
            history.sketches,
            checksum=digest(encode_arrays(variables)),
        )
        return cls(record, model.blueprint, variables)

    def adopt(self, config: Config, overrides: Mapping[str, object]) -> Config:
        """The settings for a new head: this model's features and network, then `overrides`."""
        model, free = self.blueprint.model, {"dropout": None}
        if model.is_pretrained:
            level, blocks = config.model.level, config.model.tuned_blocks
            model = dataclasses.replace(
                model, architecture=EFFICIENTAT, level=level, tuned_blocks=blocks
            )
            free |= {"level": None, "tuned_blocks": None}
        adopted = dataclasses.replace(config, features=self.blueprint.features, model=model)
        config = adopted.override(overrides).pinned()
        fixed, asked = (
            {"features": vars(each.features), "model": vars(each.model) | free}
            for each in (adopted, config)
        )
        if unlike := differences(fixed, asked):
            raise ConfigError(
                f"--init-from fixes the features and the network: {'; '.join(unlike)}."
            )
        return config

    def own_window(
        self, config: Config, given: frozenset[str], overridden: Collection[str]
    ) -> dict[str, object]:
        """This model's window, where `config` would count one in frames of another length."""
        is_chosen = _WINDOW in _users_own(given, overridden)
        is_alike = config.features.frame_seconds == self.blueprint.features.frame_seconds
        if is_chosen or is_alike or self.blueprint.model.is_pretrained:
            return {}
        return {_WINDOW: self.blueprint.window_frames}

    def settings_fixed(self, given: frozenset[str], overridden: Collection[str]) -> frozenset[str]:
        """What is not to be chosen from the data. Presets are recipes for training from scratch."""
        if self.blueprint.model.is_pretrained:
            given = _users_own(given, overridden)
        return given.union(
            name for name in flatten(Config().to_dict()) if name.startswith(("features.", "model."))
        )

    def refuse_seen(self, catalog: Catalog, folds: Sequence[str]) -> None:
        entries = [catalog.entries[i] for i in catalog.in_folds(folds)]
        if seen := [
            each.id for each in itertools.compress(entries, trained_on(self.record, entries))
        ]:
            raise DataError(
                f"The starting model was trained on the recordings of {len(seen)} test clips "
                f"({some(seen, 3)}), so their score would be too high. Remove them, or "
                "train without a score: --folds none."
            )
