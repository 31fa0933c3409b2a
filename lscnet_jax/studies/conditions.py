"""A clip as another recorder, or another room, would give it."""

from collections.abc import Callable, Sequence

import numpy as np
import soxr

from lscnet_jax.audio.noise import coloured_noise
from lscnet_jax.datasets.clips import Clip
from lscnet_jax.studies.noise import at_ratio
from lscnet_jax.studies.plans import Condition
from lscnet_jax.system.files import digest

Generator = np.random.Generator


def _gain(signal: np.ndarray, gain_db: float, _rate_hz: int, _rng: Generator) -> np.ndarray:
    return signal * 10 ** (gain_db / 20)


def _gain_in_16_bits(
    signal: np.ndarray, gain_db: float, rate_hz: int, rng: Generator
) -> np.ndarray:
    steps = np.round(_gain(signal, gain_db, rate_hz, rng) * 2**15)
    return steps.clip(-(2**15), 2**15 - 1) / 2**15


def _lower_rate(signal: np.ndarray, own_hz: float, rate_hz: int, _rng: Generator) -> np.ndarray:
    return soxr.resample(soxr.resample(signal, rate_hz, own_hz), own_hz, rate_hz)


def _highpass(signal: np.ndarray, corner_hz: float, rate_hz: int, _rng: Generator) -> np.ndarray:
    """A Butterworth filter of the second order. Above the model's range, nothing is left."""
    from scipy.signal import butter, sosfilt

    if corner_hz >= rate_hz / 2:
        return np.zeros_like(signal)
    return np.asarray(sosfilt(butter(2, corner_hz, "highpass", fs=rate_hz, output="sos"), signal))


def _room(signal: np.ndarray, decay_s: float, rate_hz: int, rng: Generator) -> np.ndarray:
    """The direct sound, and as much energy again in a tail that falls 60 dB in `decay_s`."""
    from scipy.signal import oaconvolve

    taps = round(decay_s * rate_hz) + 1
    response = rng.normal(size=taps) * np.logspace(0, -3, taps)
    response /= np.linalg.norm(response)
    response[0] = 1
    return oaconvolve(signal, response / np.sqrt(2))[: len(signal)]


def _pink_noise(signal: np.ndarray, snr_db: float, _rate_hz: int, rng: Generator) -> np.ndarray:
    return at_ratio(signal, coloured_noise(rng, len(signal), 1), snr_db)


_CHANGES: dict[str, Callable[[np.ndarray, float, int, Generator], np.ndarray]] = {
    "gain_db": _gain,
    "gain_db_16_bit": _gain_in_16_bits,
    "sample_rate_hz": _lower_rate,
    "highpass_hz": _highpass,
    "reverberation_s": _room,
    "pink_snr_db": _pink_noise,
}


class Conditions:
    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._conditions, self.key = conditions, f"conditions-{digest(conditions)}"

    def __call__(
        self, signal: np.ndarray, rate_hz: int, rng: Generator, others: Sequence[Clip]
    ) -> list[np.ndarray]:
        return [
            _CHANGES[kind](signal, value, rate_hz, rng).astype(np.float32)
            for kind, value in self._conditions
        ]
