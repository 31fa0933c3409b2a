"""A study's file: named variants of the settings, or a grid of them."""

import itertools
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lscnet_jax.config import Config, flatten
from lscnet_jax.errors import ConfigError, nearest_hint
from lscnet_jax.presets import read_file

STUDIES = ("depth", "features", "separation", "blocks", "noise", "conditions")
MAX_VARIANTS = 500
StudyLike = str | os.PathLike[str] | Mapping[str, Any]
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
    variants: dict[str, Config]
    baseline: str
    noise_snr_db: list[float]
    """Signal-to-noise ratios at which every model is also tested."""
    conditions: list[Condition]
    compare: bool
    """Whether to add the MFCC random forest and the published rows of the paper's Table 5."""

    @property
    def changes_audio(self) -> bool:
        return bool(self.noise_snr_db or self.conditions)


def _mapping(value: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"In a study, {what} must be a dict, not {value!r}.")
    return value


def _numbers(values: Any, what: str, low: float, high: float) -> list[float]:
    listed = values if isinstance(values, _Values) else [None]
    numbers = [each.item() if isinstance(each, np.generic) else each for each in listed]
    if not all(isinstance(each, int | float) and low <= each <= high for each in numbers):
        raise ConfigError(f"{what} must be a list of numbers from {low} to {high}.")
    return numbers


def _conditions(written: Mapping[str, Any]) -> list[Condition]:
    for kind in written.keys() - _CONDITIONS.keys():
        raise ConfigError(f"There is no condition {kind!r}. {nearest_hint(str(kind), _CONDITIONS)}")
    return [
        Condition(kind, value)
        for kind, values in written.items()
        for value in _numbers(values, kind, *_CONDITIONS[kind][:2])
    ]


def _grid(grid: Mapping[str, Any], times: int) -> dict[str, dict[str, Any]]:
    for name, values in grid.items():
        if not isinstance(values, _Values) or not len(values):
            raise ConfigError(f"In a study's grid, {name} needs a list of values.")
    if (count := times * math.prod(map(len, grid.values()))) > MAX_VARIANTS:
        raise ConfigError(f"The study has {count:,} variants; the limit is {MAX_VARIANTS}.")

    def label(name: str, value: Any) -> str:
        text = "+".join(map(str, value)) if isinstance(value, list | tuple) else value
        return f"{name}={text}"

    points = (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
    return {", ".join(itertools.starmap(label, point.items())): point for point in points}


def load_study(study: StudyLike, config: Config) -> Study:
    """Every variant's validated settings. Named variants and a grid together are crossed."""
    content = study if isinstance(study, Mapping) else read_file(study, STUDIES)
    for key in content.keys() - set(_KEYS):
        raise ConfigError(f"A study has no key {key!r}. {nearest_hint(str(key), _KEYS)}")
    if not content.get("variants") and not content.get("grid"):
        raise ConfigError("A study needs `variants`, from names to overrides, or a `grid`.")
    named = _mapping(content.get("variants") or {"": {}}, "variants")
    grid = _grid(flatten(_mapping(content.get("grid", {}), "grid")), len(named))
    shared = flatten(_mapping(content.get("shared", {}), "shared"))

    variants = {}
    for (first, own), (second, point) in itertools.product(named.items(), grid.items()):
        name = ", ".join(filter(None, (str(first), second)))
        try:
            variants[name] = config.override(shared | flatten(_mapping(own, "a variant")) | point)
        except ConfigError as error:
            raise ConfigError(f"In the variant {name}: {error}") from None
    if len({each.train.validation for each in variants.values()}) > 1:
        raise ConfigError(
            "train.validation must be the same in all variants, or they differ in data."
        )
    baseline = str(content.get("baseline", next(iter(variants))))
    if baseline not in variants:
        raise ConfigError(
            f"The baseline {baseline} is no variant. {nearest_hint(baseline, variants)}"
        )
    return Study(
        "study" if isinstance(study, Mapping) else Path(study).stem,
        variants,
        baseline,
        _numbers(content.get("noise_snr_db", []), "noise_snr_db", -100, 100),
        _conditions(_mapping(content.get("conditions", {}), "conditions")),
        bool(content.get("compare")),
    )
