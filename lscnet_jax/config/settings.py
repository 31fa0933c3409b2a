"""All settings of a run, and what makes two runs the same."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from lscnet_jax.config import parts
from lscnet_jax.config.fields import Value
from lscnet_jax.config.history import ADDED_SETTINGS, values_at
from lscnet_jax.config.sections import (
    AugmentConfig,
    FeatureConfig,
    ModelConfig,
    RuntimeConfig,
    TrainConfig,
)
from lscnet_jax.errors import ConfigError, StoreError, nearest_hint

Settings = dict[str, dict[str, Value]]
"""By section and field."""


@dataclass(frozen=True)
class Config:
    """All settings of a run.

    >>> Config().override({"train.epochs": 3}).train.epochs
    3
    """

    features: FeatureConfig = dataclasses.field(default_factory=FeatureConfig)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)
    augment: AugmentConfig = dataclasses.field(default_factory=AugmentConfig)
    runtime: RuntimeConfig = dataclasses.field(default_factory=RuntimeConfig)

    @classmethod
    def stored(cls, values: Mapping[str, object]) -> Self:
        """Settings from a file. One that the file predates has the value it had back then."""
        config = cls().override(values_at(0, ADDED_SETTINGS) | flatten(values))
        if loose := [name for name in config.own_parts() if not parts.is_pinned(name)]:
            raise StoreError(f"Stored settings name {loose[0]} in a form that we never write.")
        return config

    def own_parts(self) -> list[str]:
        """The names of the user's own parts."""
        values = flatten(self.to_dict()).values()
        texts = (each for value in values for each in (value if type(value) is tuple else [value]))
        return [text for text in texts if isinstance(text, str) and parts.is_part(text)]

    def pinned(self) -> Self:
        """With the parts that the user wrote loaded, and named by their checksums."""
        return self.override(parts.pin_all(self.to_dict()))

    def in_effect(self) -> Self:
        """With the defaults in place of settings that make no difference."""
        defaults = Config().to_dict()
        return self.override(
            {
                name: {field: defaults[name][field] for field in section.unused()}
                for name, section in vars(self).items()
            }
        )

    def to_dict(self) -> Settings:
        return dataclasses.asdict(self)

    def identity(self) -> Settings:
        """What a run depends on. An added setting counts only where it makes a difference."""
        earlier = values_at(0, ADDED_SETTINGS)
        return {
            section: {
                field: value
                for field, value in fields.items()
                if (f"{section}.{field}", value) not in earlier.items()
            }
            for section, fields in self.to_dict().items()
            if section != "runtime"
        }

    def override(self, values: Mapping[str, object]) -> Self:
        """A copy with some settings changed, given by dotted names or as nested mappings."""
        sections = dataclasses.asdict(self)
        known = flatten(sections)
        for name, value in flatten(values).items():
            if name not in known:
                same_field = [other for other in known if other.endswith(f".{name.split('.')[-1]}")]
                hint = nearest_hint(name, same_field or known)
                raise ConfigError(f"There is no setting {name}. {hint}")
            section, field = name.split(".")
            sections[section][field] = value
        return type(self)(**{k: type(getattr(self, k))(**v) for k, v in sections.items()})


def agreeing(first: Config, second: Config) -> set[str]:
    """The settings that have the same value in both."""
    return {
        name for name, _ in flatten(first.to_dict()).items() & flatten(second.to_dict()).items()
    }


def flatten(nested: Mapping[str, object], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted names."""
    flat = {}
    for key, value in nested.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def differences(stored: Mapping[str, object], asked: Mapping[str, object]) -> list[str]:
    """One phrase for each field on which two nested mappings disagree."""
    old, new = flatten(stored), flatten(asked)
    return [
        f"{name} is {old.get(name)!r} there and {new.get(name)!r} here"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
