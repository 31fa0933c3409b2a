"""Presets and ml-collections files, and the overrides written on a command line."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from lscnet_jax.config import Config, agreeing, flatten, parts
from lscnet_jax.config.history import ADDED_SETTINGS, CHANGED_DEFAULTS, CHANGED_PRESETS, values_at
from lscnet_jax.errors import ConfigError, nearest_hint

PRESETS = ("quick", "paper", "best", "narrow")
ConfigLike = str | os.PathLike[str] | Config | ConfigDict | Mapping[str, object] | None
"""None is `quick`, with some settings left to be chosen from the data."""
_PACKAGE = Path(__file__).parent.parent
# A wheel holds `configs/` inside the package, and a checkout beside it.
_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def _plain(settings: ConfigDict | Mapping[str, object]) -> dict[str, object]:
    return {
        str(key): _plain(value) if isinstance(value, ConfigDict | Mapping) else value
        for key, value in settings.items()
    }


def read_file(name: str | os.PathLike[str], built_in: Sequence[str]) -> dict[str, object]:
    """What `get_config()` returns in a Python file, or in the built-in file of that name."""
    path = _FOLDER / f"{name}.py" if name in built_in else Path(name).expanduser()
    if not path.is_file():
        hint = "" if path.suffix else f" {nearest_hint(str(name), built_in)}"
        raise ConfigError(f"{name} is no file, nor one of {', '.join(built_in)}.{hint}")
    with parts.running(path):
        content = getattr(parts.run_file(path), "get_config", lambda: None)()
    if not isinstance(content, ConfigDict | Mapping):
        raise ConfigError(f"{path} must define get_config(), returning a ConfigDict or a dict.")
    return parts.pin_all(_plain(content), path.resolve().parent)


def load_config(config: ConfigLike, overrides: Mapping[str, object] | None = None) -> Config:
    """Validated settings. Whatever `config` leaves out has its default."""
    if isinstance(config, str | os.PathLike):
        config = read_file(config, PRESETS)
    loaded = config if isinstance(config, Config) else Config().override(_plain(config or {}))
    return loaded.override(overrides or {}).pinned()


def settings_given(config: ConfigLike, overrides: Mapping[str, object] | None) -> frozenset[str]:
    """The names of the settings that the user has decided. A preset decides them all."""
    if isinstance(config, Config) or (isinstance(config, str) and config in PRESETS):
        return frozenset(flatten(Config().to_dict()))
    if isinstance(config, str | os.PathLike):
        config = read_file(config, PRESETS)
    return frozenset(flatten(_plain(config or {})) | flatten(overrides or {}))


def as_of(config: Config, version: int, chosen: Collection[str]) -> Config:
    """What the same request meant at an earlier format version.

    Defaults and presets go back to their earlier values. What the user has `chosen` stays.
    """
    base, histories = Config(), [ADDED_SETTINGS, CHANGED_DEFAULTS]
    for name, history in CHANGED_PRESETS.items():
        # No earlier request can have named the added settings, so they show what it builds on.
        if agreeing(config, today := load_config(name)) >= set(values_at(version, ADDED_SETTINGS)):
            base, histories = today, [*histories, history]
    free = agreeing(config, base).difference(chosen)
    earlier = values_at(version, *histories)
    return config.override({name: value for name, value in earlier.items() if name in free})


def preset(name: str = "quick") -> ConfigDict:
    """All of a preset's settings, for a config file to change and return.

    >>> preset("paper").train.epochs
    300
    """
    return ConfigDict(load_config(name).to_dict(), type_safe=False)


def name_of(config: ConfigLike) -> str:
    if isinstance(config, str | os.PathLike):
        return Path(config).stem
    return "quick" if config is None else "custom"


def parse_overrides(written: Mapping[str, str]) -> dict[str, object]:
    """Command-line text as values. What does not parse stays text, for `Config` to refuse."""
    defaults = flatten(Config().to_dict())

    def parse(text: str, default: object) -> object:
        if isinstance(default, tuple):
            return re.findall(r"[^\s,+'\"()\[\]]+", text)
        if isinstance(default, bool):
            return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
        try:
            return type(default)(text) if isinstance(default, int | float) else text
        except ValueError:
            return text

    return {name: parse(text, defaults.get(name)) for name, text in written.items()}
