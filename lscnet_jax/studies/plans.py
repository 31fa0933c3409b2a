"""A study's file: named variants of the settings, or a grid of them."""

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lscnet_jax.config import Config, FeatureConfig, flatten, parts
from lscnet_jax.config.presets import read_file
from lscnet_jax.config.sections import EFFICIENTAT
from lscnet_jax.errors import ConfigError, nearest_hint
from lscnet_jax.system.files import PathLike
from lscnet_jax.training.recipes import Recipe
from lscnet_jax.training.starts import StartingModel

STUDIES = ("depth", "features", "separation", "blocks", "noise", "conditions", "start")
_PRETRAINED = "pretrained"
"""As a variant's start: `--init-from` if it is given, else EfficientAT."""
MAX_VARIANTS = 500
StudyLike = str | os.PathLike[str] | Mapping[str, object]
_Values = list | tuple | range | np.ndarray
_KEYS = ("variants", "grid", "shared", "baseline", "noise_snr_db", "conditions", "compare")
_CONDITIONS = {  # The least and greatest value, and the wording.
    "gain_db": (-100, 100, "Gain of {:+g} dB"),
    "gain_db_16_bit": (-100, 100, "Gain of {:+g} dB, stored in 16 bits"),
    "sample_rate_hz": (1000, 768_000, "Recorded at {:g} Hz"),
    "highpass_hz": (1, 384_000, "High-pass at {:g} Hz"),
    "reverberation_s": (0.01, 20, "A room with {:g} s of reverberation"),
    "pink_snr_db": (-100, 100, "Pink noise at {:g} dB SNR"),
}


class Condition(NamedTuple):
    """One change to the test clips."""

    kind: str
    value: float

    @property
    def wording(self) -> str:
        return _CONDITIONS[self.kind][2].format(self.value)


class Study(NamedTuple):
    name: str
    recipes: dict[str, Recipe]
    """By variant."""
    baseline: str
    noise_snr_db: list[float]
    """Signal-to-noise ratios at which every model is also tested."""
    conditions: list[Condition]
    compare: bool
    """Whether to add the MFCC random forest and the published rows of the paper's Table 5."""

    @property
    def changes_audio(self) -> bool:
        return bool(self.noise_snr_db or self.conditions)

    @property
    def forest_features(self) -> FeatureConfig:
        own = self.recipes[self.baseline].config.features
        return FeatureConfig() if own.is_efficientat else dataclasses.replace(own, inputs=("mel",))


def _mapping(value: object, what: str) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"In a study, {what} must be a dict, not {value!r}.")
    return value


def _numbers(values: object, what: str, low: float, high: float) -> list[float]:
    listed = values if isinstance(values, _Values) else [None]
    numbers = [each.item() if isinstance(each, np.generic) else each for each in listed]
    valid: list[float] = [
        each for each in numbers if isinstance(each, int | float) and low <= each <= high
    ]
    if len(valid) < len(numbers):
        raise ConfigError(f"{what} must be a list of numbers from {low} to {high}.")
    return valid


def _conditions(written: Mapping[str, object]) -> list[Condition]:
    for kind in written.keys() - _CONDITIONS.keys():
        raise ConfigError(f"There is no condition {kind!r}. {nearest_hint(str(kind), _CONDITIONS)}")
    return [
        Condition(kind, value)
        for kind, values in written.items()
        for value in _numbers(values, kind, *_CONDITIONS[kind][:2])
    ]


def _grid(grid: Mapping[str, object], times: int) -> dict[str, dict[str, object]]:
    lists = {name: values if isinstance(values, _Values) else [] for name, values in grid.items()}
    for name in (name for name, values in lists.items() if not len(values)):
        raise ConfigError(f"In a study's grid, {name} needs a list of values.")
    if (count := times * math.prod(map(len, lists.values()))) > MAX_VARIANTS:
        raise ConfigError(f"The study has {count:,} variants; the limit is {MAX_VARIANTS}.")

    def label(name: str, value: object) -> str:
        text = (
            "+".join(map(str, value))
            if isinstance(value, list | tuple)
            else getattr(value, "__name__", value)
        )
        return f"{name}={parts.without_checksums(str(text))}"

    points = (
        dict[str, object](zip(grid, values, strict=True))
        for values in itertools.product(*lists.values())
    )
    return {", ".join(itertools.starmap(label, point.items())): point for point in points}


def load_study(
    study: StudyLike,
    config: Config,
    given: frozenset[str] = frozenset(),
    overridden: Mapping[str, object] | None = None,
    init_from: PathLike | None = None,
    cache: PathLike | None = None,
) -> Study:
    """Every variant's validated settings. Named variants and a grid together are crossed.

    `overridden` is what the user changed in `config`, which a start must not silently undo.
    """
    content = study if isinstance(study, Mapping) else read_file(study, STUDIES)
    for key in content.keys() - set(_KEYS):
        raise ConfigError(f"A study has no key {key!r}. {nearest_hint(str(key), _KEYS)}")
    if not content.get("variants") and not content.get("grid"):
        raise ConfigError("A study needs `variants`, from names to overrides, or a `grid`.")
    named = _mapping(content.get("variants") or {"": {}}, "variants")
    grid = _grid(flatten(_mapping(content.get("grid", {}), "grid")), len(named))
    shared = flatten(_mapping(content.get("shared", {}), "shared"))

    recipes, load_start = {}, functools.cache(StartingModel.load)
    for (first, own), (second, point) in itertools.product(named.items(), grid.items()):
        name = ", ".join(filter(None, (str(first), second)))
        try:
            changes = shared | flatten(_mapping(own, "a variant")) | point
            path = changes.pop("init_from", init_from)
            if path == _PRETRAINED:
                path = init_from or EFFICIENTAT
            start = load_start(str(path), cache) if path else None
            recipes[name] = Recipe.of(config, given, {**(overridden or {}), **changes}, start)
        except ConfigError as error:
            raise ConfigError(f"In the variant {name}: {error}") from None
    if len({each.config.train.validation for each in recipes.values()}) > 1:
        raise ConfigError(
            "train.validation must be the same in all variants, or they differ in data."
        )
    baseline = str(content.get("baseline", next(iter(recipes))))
    if baseline not in recipes:
        raise ConfigError(
            f"The baseline {baseline} is no variant. {nearest_hint(baseline, recipes)}"
        )
    return Study(
        "study" if isinstance(study, Mapping) else Path(study).stem,
        recipes,
        baseline,
        _numbers(content.get("noise_snr_db", []), "noise_snr_db", -100, 100),
        _conditions(_mapping(content.get("conditions", {}), "conditions")),
        bool(content.get("compare")),
    )
