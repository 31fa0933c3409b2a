"""Made audio for the benchmarks: tones and bursts in noise, as 16-bit WAV."""

from pathlib import Path

import numpy as np
import soundfile

_BANK_SECONDS = 60


def _bank(rate_hz: int, kind: int) -> np.ndarray:
    rng, t = np.random.default_rng(kind), np.arange(_BANK_SECONDS * rate_hz) / rate_hz
    tone = np.sin(2 * np.pi * (200 + 170 * kind) * t) * (np.sin(t * (3 + kind)) > 0)
    bursts = rng.normal(size=len(t)) * (0.1 + (np.sin(t * (20 - kind)) > 0.9))
    return (4000 * (tone + bursts)).astype(np.int16)


def class_folders(parent: Path, clips: int, seconds: float, rate_hz: int = 44100) -> Path:
    """Ten classes of clips that all differ, made unless they are there."""
    folder = parent / f"audio-{clips}x{seconds}s-{rate_hz}"
    if not (done := folder / ".done").exists():
        size = round(seconds * rate_hz)
        for kind in range(min(clips, 10)):
            bank, rng = _bank(rate_hz, kind), np.random.default_rng(kind)
            (folder / f"class{kind}").mkdir(parents=True, exist_ok=True)
            numbers = range(kind, clips, 10)
            for number, start in zip(
                numbers, rng.choice(len(bank) - size, len(numbers), replace=False), strict=True
            ):
                soundfile.write(
                    folder / f"class{kind}/{number:06}.wav", bank[start : start + size], rate_hz
                )
        done.touch()
    return folder


def long_recording(parent: Path, minutes: int, rate_hz: int = 44100) -> Path:
    if not (path := parent / f"long-{minutes}min.wav").exists():
        banks = [_bank(rate_hz, kind) for kind in range(3)]
        with soundfile.SoundFile(partial := parent / "partial.wav", "w", rate_hz, 1) as file:
            for minute in range(minutes):
                file.write(banks[minute % 3])
        partial.rename(path)
    return path
