"""The short-time Fourier transform (Eq. 1) and the Mel filter bank (Eq. 8)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lscnet_jax.config import FeatureConfig
from lscnet_jax.errors import ConfigError
from lscnet_jax.features import efficientat

_SLANEY_STEP = np.log(6.4) / 27  # Slaney's scale is linear up to 1 kHz (15 mel), then logarithmic.
_SCALES = {
    "paper": (lambda hz: 1000 * np.log2(1 + hz / 1000), lambda mel: 1000 * (2 ** (mel / 1000) - 1)),
    "htk": (lambda hz: 2595 * np.log10(1 + hz / 700), lambda mel: 700 * (10 ** (mel / 2595) - 1)),
    "slaney": (
        lambda hz: hz * 0.015 if hz < 1000 else 15 + np.log(hz / 1000) / _SLANEY_STEP,
        lambda mel: np.where(mel < 15, mel / 0.015, 1000 * np.exp(_SLANEY_STEP * (mel - 15))),
    ),
}


def mel_edges_hz(config: FeatureConfig) -> np.ndarray:
    """`bands` + 2 frequencies evenly spaced in Mel: band i spans edges i to i + 2."""
    to_mel, to_hz = _SCALES[config.mel_scale]
    return to_hz(
        np.linspace(to_mel(config.band_hz[0]), to_mel(config.band_hz[1]), config.bands + 2)
    )


def mel_filters(config: FeatureConfig) -> Float[np.ndarray, "bins bands"]:
    """Triangles of unit area in hertz, as librosa normalises them."""
    hz = np.fft.rfftfreq(config.window_samples, 1 / config.sample_rate_hz)[:, None]
    edges = mel_edges_hz(config)
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.maximum(
        np.minimum((hz - low) / (centre - low), (high - hz) / (high - centre)), 0
    )
    if not triangles.any(axis=0).all():
        raise ConfigError(
            f"With features.bands={config.bands}, some Mel bands are narrower than one FFT bin. "
            "Lower it, or raise features.window_samples."
        )
    return (triangles * 2 / (high - low)).astype(np.float32)


def linear_filters(config: FeatureConfig) -> Float[np.ndarray, "bins bands"]:
    """Means over `bands` runs of neighbouring bins, which give an STFT the shape of a Mel."""
    bins = config.window_samples // 2 + 1
    members = np.eye(config.bands, dtype=np.float32)[np.arange(bins) * config.bands // bins]
    return members / members.sum(axis=0)


def hops_per_window(config: FeatureConfig) -> int:
    return -(-config.window_samples // config.hop_samples)


def window_of(config: FeatureConfig) -> Float[np.ndarray, " window_samples"]:
    """A periodic Hann window, unless the input has its own."""
    if config.is_efficientat:
        return efficientat.window()
    size = config.window_samples
    return (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)).astype(np.float32)


def mean_square(
    power: Float[Array, "frames bins"], config: FeatureConfig
) -> Float[Array, " frames"]:
    """Within the Mel bands, by Parseval's theorem. The first two bins hold any DC offset."""
    size = config.window_samples
    low, high = (round(hz / config.sample_rate_hz * size) for hz in config.band_hz)
    scale = 16 / 3 / size**2
    if config.is_efficientat:
        power /= efficientat.emphasis_by_bin()[None]
        scale = 2 / size / float(np.square(efficientat.window()).sum())
    stop = min(high + 1, power.shape[1])
    return jax.lax.slice_in_dim(power, min(max(low, 2), stop - 1), stop, axis=1).sum(axis=1) * scale


def power_spectrogram(
    hops: Float[Array, "hops hop_samples"], config: FeatureConfig
) -> Float[Array, "frames bins"]:
    """|STFT|^2 of a signal laid out with a hop in each row."""
    span, size = hops_per_window(config), config.window_samples
    count = hops.shape[0] - span + 1
    rows = [jax.lax.slice_in_dim(hops, i, i + count) for i in range(span)]
    frames = jax.lax.slice_in_dim(jnp.concatenate(rows, axis=1), 0, size, axis=1)
    spectrum = jnp.fft.rfft(frames * window_of(config)[None])
    return jnp.square(spectrum.real) + jnp.square(spectrum.imag)
