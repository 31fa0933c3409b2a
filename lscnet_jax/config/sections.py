"""Every setting, with its default and its valid range. The defaults are the `quick` preset."""

from dataclasses import dataclass

from lscnet_jax.config.fields import Section, between, one_of
from lscnet_jax.errors import ConfigError

STFT_INPUTS = ("stft", "c_sh", "c_sp")
MEL_INPUTS = ("mel", "c_msh", "c_msp", "c_msr")
EFFICIENTAT, TAGGER = "efficientat", "efficientat-tagger"
"""The input that EfficientAT takes, and its network under a new head; then under its own."""
EFFICIENTAT_FEATURES = {
    "sample_rate_hz": 32000,
    "window_samples": 1024,
    "hop_samples": 320,
    "bands": 128,
}
MAX_FILTER_LENGTH = 63  # Sorting networks for longer filters take minutes to compile.


@dataclass(frozen=True)
class FeatureConfig(Section):
    """How audio becomes the network's input. Shards are keyed by these fields."""

    section = "features"
    inputs: tuple[str, ...] = one_of(("mel",), *STFT_INPUTS, *MEL_INPUTS, EFFICIENTAT, or_own=True)
    sample_rate_hz: int = between(22050, 1000, 768_000)
    window_samples: int = between(2048, 32, 32768)
    hop_samples: int = between(1024, 8, 32768)
    bands: int = between(64, 1, 512)
    low_hz: float = between(0.0, 0, 384_000)
    high_hz: float = between(0.0, 0, 384_000)
    mel_scale: str = one_of("paper", "paper", "htk", "slaney")
    pool_stft: bool = False
    spectrum: str = one_of("power", "power", "magnitude")
    harmonic_length: int = between(17, 1, MAX_FILTER_LENGTH)
    percussive_length: int = between(17, 1, MAX_FILTER_LENGTH)
    power: float = between(2.0, 0.1, 16)
    negative_residual: str = one_of("absolute", "absolute", "zero")

    def _check_together(self) -> None:
        if not self.inputs or len(set(self.inputs)) < len(self.inputs):
            raise ConfigError("features.inputs must name at least one input, and each only once.")
        if EFFICIENTAT in self.inputs and not self.is_efficientat:
            raise ConfigError(
                f"features.inputs={EFFICIENTAT} comes with --init-from {EFFICIENTAT}."
            )
        if not self.low_hz < self.band_hz[1] <= self.sample_rate_hz / 2:
            raise ConfigError(
                "features.low_hz must lie below features.high_hz, and that at or below half of "
                f"features.sample_rate_hz={self.sample_rate_hz}."
            )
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

    def unused(self) -> list[str]:
        inputs = set(self.inputs)
        if not inputs <= {*STFT_INPUTS, *MEL_INPUTS}:  # The user's function may read any.
            return []
        names = [] if inputs <= set(STFT_INPUTS) else ["pool_stft"]
        if inputs <= {"mel", "stft"}:
            names += ["harmonic_length", "percussive_length", "power"]
        return names + ([] if inputs & set(MEL_INPUTS[1:]) else ["negative_residual"])

    @property
    def is_efficientat(self) -> bool:
        fixed = {
            "inputs": (EFFICIENTAT,),
            "spectrum": "power",
            "low_hz": 0,
            "high_hz": 0,
            **EFFICIENTAT_FEATURES,
        }
        return all(getattr(self, name) == value for name, value in fixed.items())

    @property
    def band_hz(self) -> tuple[float, float]:
        """What the Mel bands span."""
        return self.low_hz, self.high_hz or self.sample_rate_hz / 2

    @property
    def reach_frames(self) -> int:
        """How far to either side a frame's features look."""
        return 0 if set(self.inputs) <= {"mel", "stft", EFFICIENTAT} else self.harmonic_length // 2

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
class ModelConfig(Section):
    """The network. `depth` counts convolutions: 6n + 1 for n groups."""

    section = "model"
    architecture: str = one_of("lscnet", "lscnet", "scnet", EFFICIENTAT, TAGGER, or_own=True)
    depth: int = between(19, 1, 200)
    width: float = between(0.5, 0.05, 8)
    tail_width: float = between(2.0, 0.25, 8)
    calibration: str = one_of("frequency", "frequency", "time", "none")
    calibration_ratio: int = between(2, 1, 16)
    gate_reduction: int = between(4, 1, 64)
    links: bool = True
    fusion: bool = True
    head_bands: int = between(8, 1, 64)
    patch_frames: int = between(1, 1, 16)
    patch_bands: int = between(1, 1, 16)
    bodies: int = between(1, 1, 16)
    contrast_channel: bool = True
    frequency_channel: bool = False
    level: str = one_of("relative", "relative", "absolute")
    dropout: float = between(0.2, 0, 0.9)
    tuned_blocks: int = between(0, 0, 17)

    def _check_together(self) -> None:
        if self.architecture in ("lscnet", "scnet") and self.depth not in range(13, 62, 6):
            nearest = min(range(61, 12, -6), key=lambda depth: abs(depth - self.depth))
            raise ConfigError(
                f"model.depth must be 6n + 1 (13, 19, ... 61), not {self.depth}. "
                f"The nearest valid value is {nearest}."
            )

    def unused(self) -> list[str]:
        gate = ["calibration_ratio", "gate_reduction"]
        if self.architecture == "scnet":
            return ["calibration", "links", "fusion", *gate]
        return gate if (self.architecture, self.calibration) == ("lscnet", "none") else []

    @property
    def is_pretrained(self) -> bool:
        return self.architecture in (EFFICIENTAT, TAGGER)

    @property
    def is_frozen(self) -> bool:
        return self.is_pretrained and not self.tuned_blocks

    @property
    def groups(self) -> int:
        return self.depth // 6


@dataclass(frozen=True)
class TrainConfig(Section):
    """The optimiser, its schedule, and what an epoch is."""

    section = "train"
    epochs: int = between(40, 1, 100_000)
    batch_size: int = between(40, 2, 65536)
    window_frames: int = between(32, 0, 8192)
    max_crops_per_clip: int = between(16, 1, 1024)
    min_steps_per_epoch: int = between(8, 1, 100_000)
    embedded_examples: int = between(1000, 0, 1_000_000)
    balance_classes: bool = True
    optimizer: str = one_of("adam", "adam", "muon", "sgd", or_own=True)
    learning_rate: float = between(0.005, 1e-8, 10)
    schedule: str = one_of("cosine", "cosine", "constant")
    warmup_fraction: float = between(0.15, 0, 0.9)
    label_smoothing: float = between(0.1, 0, 0.9)
    precision: str = one_of("auto", "auto", "float32", "bfloat16")
    validation: bool = False
    seed: int = between(0, 0, 2**31 - 1)


@dataclass(frozen=True)
class AugmentConfig(Section):
    """Changes made to each training crop inside the compiled step. Zero turns one off."""

    section = "augment"
    avoid_silence: bool = True
    gain_db: float = between(6.0, 0, 60)
    colour_db: float = between(4.0, 0, 20)
    lowpass_probability: float = between(0.3, 0, 1)
    stretch: float = between(0.2, 0, 1)
    shift_bands: float = between(2.0, 0, 64)
    mixing: str = one_of("between_class", "none", "between_class", "mixup")
    mix_probability: float = between(0.5, 0, 1)
    overlay_probability: float = between(0.8, 0, 1)
    function: str = one_of("none", "none", or_own=True)

    def unused(self) -> list[str]:
        return ["mix_probability"] if self.mixing == "none" else []


@dataclass(frozen=True)
class RuntimeConfig(Section):
    """How the work is carried out. These are no part of a run's identity."""

    section = "runtime"
    memory_budget_mb: int = between(2048, 0, 2**24)
    checkpoint_seconds: float = between(60.0, 0, 86400)
    side_by_side: int = between(0, 0, 64)
