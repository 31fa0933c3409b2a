"""`demo`: synthesised sounds in background noise. The classes overlap, as real ones do."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from filelock import FileLock

from lscnet_jax.audio.noise import coloured_noise
from lscnet_jax.datasets.clips import Clip, Dataset, Origin

_FOLDER = "demo-1"  # Renumber when the sounds change.
_RATE_HZ = 22050
_FOLDS = 3
_CLIPS_PER_CLASS = 36
Generator = np.random.Generator


def _tone(pitch_hz: np.ndarray, rng: Generator) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(pitch_hz) / _RATE_HZ
    decay = rng.uniform(0.5, 2)
    return np.sum([np.sin(k * phase) / k**decay for k in range(1, 5)], axis=0)


def _cycle(t: np.ndarray, rng: Generator, low_hz: float, high_hz: float) -> np.ndarray:
    """Position, from 0 to 1, in a cycle that repeats at a random rate."""
    return (t * rng.uniform(low_hz, high_hz) + rng.random()) % 1


def _siren(t: np.ndarray, rng: Generator) -> np.ndarray:
    sweep = rng.uniform(0.03, 0.3) * np.sin(2 * np.pi * _cycle(t, rng, 0.7, 3))
    return _tone(rng.uniform(400, 1500) * (1 + sweep), rng)


def _hum(t: np.ndarray, rng: Generator) -> np.ndarray:
    drift = rng.uniform(0, 0.04) * np.sin(2 * np.pi * _cycle(t, rng, 0.5, 3))
    return _tone(rng.uniform(150, 1200) * (1 + drift), rng)


def _beeps(t: np.ndarray, rng: Generator) -> np.ndarray:
    on = _cycle(t, rng, 2, 6) < rng.uniform(0.25, 0.7)
    return _tone(np.full_like(t, rng.uniform(500, 2000)), rng) * on


def _chirps(t: np.ndarray, rng: Generator) -> np.ndarray:
    position = _cycle(t, rng, 2, 6)
    pitch_hz = rng.uniform(600, 1700) * (1 + rng.uniform(0.1, 1) * position)
    return _tone(pitch_hz, rng) * (position < 0.5)


def _knocks(t: np.ndarray, rng: Generator) -> np.ndarray:
    ring = _tone(np.full_like(t, rng.uniform(200, 900)), rng) + coloured_noise(rng, len(t), 1)
    return ring * np.exp(-_cycle(t, rng, 2, 6) * rng.uniform(6, 30))


def _rotor(t: np.ndarray, rng: Generator) -> np.ndarray:
    beat = 1 + rng.uniform(0.5, 1) * np.sin(2 * np.pi * _cycle(t, rng, 4, 12))
    return coloured_noise(rng, len(t), rng.uniform(0.5, 1.5)) * beat


_SOUNDS: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = {
    "beeps": _beeps,
    "chirps": _chirps,
    "hum": _hum,
    "knocks": _knocks,
    "rotor": _rotor,
    "siren": _siren,
}


def _synthesise(label: str, number: int) -> np.ndarray:
    rng = np.random.default_rng([list(_SOUNDS).index(label), number])
    t = np.arange(int(rng.uniform(1, 2) * _RATE_HZ)) / _RATE_HZ
    sound = _SOUNDS[label](t, rng)
    snr_db = rng.uniform(-3, 15)
    mix = sound / sound.std() * 10 ** (snr_db / 20) + coloured_noise(
        rng, len(t), rng.uniform(0, 1.5)
    )
    return mix / np.abs(mix).max() * rng.uniform(0.1, 0.9)


def make_demo(folder: Path) -> Dataset:
    """The demo set, written below `folder` as a folder a class unless it is there."""
    root = folder / _FOLDER
    root.mkdir(parents=True, exist_ok=True)
    clips = []
    with FileLock(folder / f"{_FOLDER}.lock"):
        for label in _SOUNDS:
            (root / label).mkdir(exist_ok=True)
            for number in range(_CLIPS_PER_CLASS):
                name = f"{label}/{label}-{number:02}.wav"
                if not (root / name).exists():
                    partial = root / ".partial.wav"
                    soundfile.write(partial, _synthesise(label, number), _RATE_HZ)
                    partial.replace(root / name)
                clips.append(Clip(name, str(root / name), (label,), str(number % _FOLDS + 1)))
    return Dataset(Origin("demo (synthetic)", "Apache-2.0", synthetic=True), clips)
