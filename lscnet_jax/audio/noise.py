"""Synthetic noise."""

import numpy as np


def coloured_noise(rng: np.random.Generator, samples: int, slope: float) -> np.ndarray:
    """Noise of unit power whose spectrum falls as 1 / f^slope: 0 is white, 1 is pink."""
    bins = samples // 2 + 2
    # Flat below a thousandth of the band, or inaudible rumble would take most of the power.
    frequency = np.maximum(np.arange(bins) / bins, 1e-3)
    spectrum = (rng.normal(size=bins) + 1j * rng.normal(size=bins)) / frequency ** (slope / 2)
    noise = np.fft.irfft(spectrum)[:samples]
    return noise / np.sqrt(np.mean(noise**2))
