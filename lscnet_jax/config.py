"""Every setting, with its default and its valid range, as frozen dataclasses.

The defaults are the `quick` preset. `lscnet_jax.presets` turns ml-collections files and
command-line overrides into these classes.
"""

import dataclasses
import math
import typing
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from lscnet_jax.errors import ConfigError, nearest_hint

STFT_INPUTS = ("stft", "c_sh", "c_sp")
MEL_INPUTS = ("mel", "c_msh", "c_msp", "c_msr")
MAX_FILTER_LENGTH = 63  # Sorting networks for longer filters take minutes to compile.
ADDED_SETTINGS: dict[int, dict[str, Any]] = {
    2: {"model.level": "absolute", "augment.lowpass_probability": 0.0},
}
"""By the format version that brought them: settings, and how models were trained before."""
CHANGED_DEFAULTS: dict[int, dict[str, Any]] = {2: {"augment.colour_db": 0.0}}
"""Likewise: settings whose default changed, with the default before."""


def _between(default: Any, low: float, high: float) -> Any:
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def _one_of(default: Any, *choices: str) -> Any:
    return dataclasses.field(default=default, metadata={"choices": choices})


def _checked(name: str, value: Any, kind: type, rules: Mapping[str, Any]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if kind is float and type(value) is int:
        value = float(value)
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        words = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
        raise ConfigError(f"{name} must be {words[kind]}, not {value!r}.")
    if "choices" in rules:
        choices = rules["choices"]
        if (word := str(value).lower()) not in choices:
            hint = nearest_hint(word, choices)
            raise ConfigError(f"{name} cannot be {value!r}. {hint} Choices: {', '.join(choices)}.")
        return word
    if "range" in rules:
        low, high = rules["range"]
        if not low <= value <= high:
            raise ConfigError(
                f"{name} must be from {low} to {high}, not {value}. "
                f"The nearest valid value is {high if value > high else low}."
            )
    return value


@dataclass(frozen=True)
class _Section:
    section: ClassVar[str]

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name, value = f"{self.section}.{field.name}", getattr(self, field.name)
            if items := typing.get_args(field.type):
                values = value if isinstance(value, list | tuple | np.ndarray) else [value]
                value = tuple(_checked(name, v, items[0], field.metadata) for v in values)
            else:
                value = _checked(name, value, typing.cast(type, field.type), field.metadata)
            object.__setattr__(self, field.name, value)
        self._check_together()

    def _check_together(self) -> None:
        """Refuse values that are each in range but contradict one another."""


@dataclass(frozen=True)
class FeatureConfig(_Section):
    """How audio becomes the network's input. Shards are keyed by these fields."""

    section = "features"
    inputs: tuple[str, ...] = _one_of(("mel",), *STFT_INPUTS, *MEL_INPUTS)
    sample_rate_hz: int = _between(22050, 1000, 768_000)
    window_samples: int = _between(2048, 32, 32768)
    hop_samples: int = _between(1024, 8, 32768)
    bands: int = _between(64, 1, 512)
    mel_scale: str = _one_of("paper", "paper", "htk", "slaney")
    pool_stft: bool = False
    spectrum: str = _one_of("power", "power", "magnitude")
    harmonic_length: int = _between(17, 1, MAX_FILTER_LENGTH)
    percussive_length: int = _between(17, 1, MAX_FILTER_LENGTH)
    power: float = _between(2.0, 0.1, 16)
    negative_residual: str = _one_of("absolute", "absolute", "zero")

    def _check_together(self) -> None:
        if not self.inputs or len(set(self.inputs)) < len(self.inputs):
            raise ConfigError("features.inputs must name at least one input, and each only once.")
        for name in ("harmonic_length", "percussive_length"):
            if (length := getattr(self, name)) % 2 == 0:
                raise ConfigError(
                    f"features.{name} must be odd, not {length}. "
                    f"The nearest valid value is {length + 1}."
                )
        for name, most in (
            ("hop_samples", self.window_samples),
            ("bands", self.window_samples // 2),
        ):
            if getattr(self, name) > most:
                raise ConfigError(
                    f"features.{name} must be at most {most} with features.window_samples="
                    f"{self.window_samples}, not {getattr(self, name)}."
                )

    @property
    def keeps_stft_bins(self) -> bool:
        """Whether STFT inputs keep every bin. Beside Mel inputs they are pooled to `bands`."""
        return not self.pool_stft and set(self.inputs) <= set(STFT_INPUTS)

    @property
    def frame_shape(self) -> tuple[int, int]:
        """Frequencies and channels of one frame of features."""
        bins = self.window_samples // 2 + 1
        return bins if self.keeps_stft_bins else self.bands, len(self.inputs)

    @property
    def frame_seconds(self) -> float:
        return self.hop_samples / self.sample_rate_hz


@dataclass(frozen=True)
class ModelConfig(_Section):
    """The network. `depth` counts convolutions: 6n + 1 for n groups."""

    section = "model"
    architecture: str = _one_of("lscnet", "lscnet", "scnet")
    depth: int = _between(19, 13, 61)
    width: float = _between(0.5, 0.05, 8)
    calibration: str = _one_of("frequency", "frequency", "time", "none")
    calibration_ratio: int = _between(2, 1, 16)
    gate_reduction: int = _between(4, 1, 64)
    links: bool = True
    fusion: bool = True
    contrast_channel: bool = True
    level: str = _one_of("relative", "relative", "absolute")
    dropout: float = _between(0.2, 0, 0.9)

    def _check_together(self) -> None:
        if self.depth % 6 != 1:
            nearest = 6 * math.floor((self.depth + 2) / 6) + 1
            raise ConfigError(
                f"model.depth must be 6n + 1 (13, 19, 25, ...), not {self.depth}. "
                f"The nearest valid value is {nearest}."
            )

    @property
    def groups(self) -> int:
        return self.depth // 6


@dataclass(frozen=True)
class TrainConfig(_Section):
    """The optimiser, its schedule, and what an epoch is."""

    section = "train"
    epochs: int = _between(40, 1, 100_000)
    batch_size: int = _between(40, 2, 65536)
    window_frames: int = _between(32, 0, 8192)
    max_crops_per_clip: int = _between(16, 1, 1024)
    min_steps_per_epoch: int = _between(8, 1, 100_000)
    balance_classes: bool = True
    learning_rate: float = _between(0.005, 1e-8, 10)
    schedule: str = _one_of("cosine", "cosine", "constant")
    warmup_fraction: float = _between(0.15, 0, 0.9)
    label_smoothing: float = _between(0.1, 0, 0.9)
    precision: str = _one_of("auto", "auto", "float32", "bfloat16")
    validation: bool = False
    seed: int = _between(0, 0, 2**31 - 1)


@dataclass(frozen=True)
class AugmentConfig(_Section):
    """Changes made to each training crop inside the compiled step. Zero turns one off."""

    section = "augment"
    avoid_silence: bool = True
    gain_db: float = _between(6.0, 0, 60)
    colour_db: float = _between(4.0, 0, 20)
    lowpass_probability: float = _between(0.3, 0, 1)
    stretch: float = _between(0.2, 0, 1)
    shift_bands: float = _between(2.0, 0, 64)
    mixing: str = _one_of("between_class", "none", "between_class", "mixup")
    mix_probability: float = _between(0.5, 0, 1)


@dataclass(frozen=True)
class RuntimeConfig(_Section):
    """How the work is carried out. These are no part of a run's identity."""

    section = "runtime"
    memory_budget_mb: int = _between(2048, 0, 2**24)
    checkpoint_seconds: float = _between(60.0, 0, 86400)
    side_by_side: int = _between(0, 0, 64)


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
    def stored(cls, values: Mapping[str, Any]) -> Self:
        """Settings from a file. One that the file predates has the value it had back then."""
        return cls().override(_before(0, ADDED_SETTINGS) | flatten(values))

    def to_dict(self) -> dict[str, dict[str, Any]]:
        return dataclasses.asdict(self)

    def identity(self) -> dict[str, dict[str, Any]]:
        """What a run depends on. An added setting counts only where it makes a difference."""
        earlier = _before(0, ADDED_SETTINGS)
        return {
            section: {
                field: value
                for field, value in fields.items()
                if (f"{section}.{field}", value) not in earlier.items()
            }
            for section, fields in self.to_dict().items()
            if section != "runtime"
        }

    def as_of(self, version: int, overridden: Collection[str]) -> Self:
        """What the same request meant at an earlier format version.

        Defaults go back to their earlier values. What the user has chosen stays.
        """
        own, defaults = flatten(self.to_dict()), flatten(Config().to_dict())
        return self.override(
            {
                name: value
                for name, value in _before(version, ADDED_SETTINGS, CHANGED_DEFAULTS).items()
                if own[name] == defaults[name] and name not in overridden
            }
        )

    def override(self, values: Mapping[str, Any]) -> Self:
        """A copy with some settings changed, given by dotted names or as nested mappings."""
        sections = self.to_dict()
        known = flatten(sections)
        for name, value in flatten(values).items():
            if name not in known:
                same_field = [other for other in known if other.endswith(f".{name.split('.')[-1]}")]
                hint = nearest_hint(name, same_field or known)
                raise ConfigError(f"There is no setting {name}. {hint}")
            section, field = name.split(".")
            sections[section][field] = value
        return type(self)(**{k: type(getattr(self, k))(**v) for k, v in sections.items()})


def _before(version: int, *histories: Mapping[int, dict[str, Any]]) -> dict[str, Any]:
    """The values at `version` of the settings that have changed since."""
    steps = [step for history in histories for step in history.items() if step[0] > version]
    newest_first = sorted(steps, key=lambda step: -step[0])
    return {name: value for _, values in newest_first for name, value in values.items()}


def agreeing(first: Config, second: Config) -> set[str]:
    """The settings that have the same value in both."""
    return {
        name for name, _ in flatten(first.to_dict()).items() & flatten(second.to_dict()).items()
    }


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted names."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def differences(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    """One phrase for each field on which two nested mappings disagree."""
    old, new = flatten(stored), flatten(asked)
    return [
        f"{name} is {old.get(name)!r} there and {new.get(name)!r} here"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
