"""The front end as a competent user of librosa and SciPy would write it, over all cores."""

import functools
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from threadpoolctl import threadpool_limits

from benchmarks.measure import fastest
from lscnet_jax.config import FeatureConfig
from lscnet_jax.system.workers import cores

_DEFAULTS = FeatureConfig()


def _median_2d(s: np.ndarray, length: int) -> np.ndarray:
    """Along rows, with the filter that `librosa.decompose.hpss` calls."""
    return scipy.ndimage.median_filter(s, (1, length), mode="reflect")


def _median_1d(s: np.ndarray, length: int) -> np.ndarray:
    """The same from SciPy's much quicker 1-D filter, over padded rows laid end to end."""
    padded = np.pad(s, ((0, 0), (length // 2,) * 2), mode="symmetric")
    filtered = scipy.ndimage.median_filter(padded.ravel(), length).reshape(padded.shape)
    return filtered[:, length // 2 : length // 2 + s.shape[1]]


MEDIANS = {"2-D": _median_2d, "1-D": _median_1d}


def parts(s: np.ndarray, length: int, median: str) -> list[np.ndarray]:
    """Harmonic, percussive and residual parts of a (time, frequency) spectrogram."""
    h, p = MEDIANS[median](s.T, length).T, MEDIANS[median](s, length)
    estimates = (h, p, np.abs(s - h - p))
    largest = np.maximum(np.maximum(h, p), np.maximum(estimates[2], 1e-30))
    shares = [np.square(each / largest) for each in estimates]
    unit = s / np.maximum(sum(shares), 1e-30)
    return [unit * share for share in shares]


@functools.cache
def _mel_filters(bands: int) -> np.ndarray:
    import librosa

    return librosa.filters.mel(
        sr=_DEFAULTS.sample_rate_hz, n_fft=_DEFAULTS.window_samples, n_mels=bands, htk=True
    ).T


def features(path: Path, bands: int, length: int, median: str, inputs: Sequence[str]) -> np.ndarray:
    import librosa

    samples, _ = librosa.load(path, sr=_DEFAULTS.sample_rate_hz)
    mel = np.square(
        np.abs(
            librosa.stft(samples, n_fft=_DEFAULTS.window_samples, hop_length=_DEFAULTS.hop_samples)
        )
    ).T @ _mel_filters(bands)
    channels = {"mel": mel}
    if set(inputs) != {"mel"}:
        channels |= zip(("c_msh", "c_msp", "c_msr"), parts(mel, length, median), strict=True)
    return 10 * np.log10(np.stack([channels[name] for name in inputs], axis=-1) + 1e-8)


def over_cores(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    with threadpool_limits(1), multiprocessing.get_context("fork").Pool(cores()) as pool:
        yield from pool.imap(function, items, chunksize=16)


def _save(out: str, bands: int, length: int, median: str, path: Path) -> None:
    np.save(Path(out, path.stem), features(path, bands, length, median, ["c_msr"]))


def prepare(folder: str, out: str, bands: int, length: int, median: str) -> None:
    Path(out).mkdir(exist_ok=True)
    save = functools.partial(_save, out, bands, length, median)
    list(over_cores(save, sorted(Path(folder).glob("*/*.wav"))))


def spectrograms(shape: Sequence[int]) -> np.ndarray:
    return np.exp(3 * np.random.default_rng(0).standard_normal(shape, np.float32))


def _time_share(shape: Sequence[int], length: int, median: str) -> float:
    batch = spectrograms(shape)
    return fastest(lambda: [parts(s, length, median) for s in batch], 1)


def separate(shape: Sequence[int], length: int, median: str) -> float:
    """Each core has its share in memory already, so no time goes to moving data."""
    share = [(shape[0] // cores(), *shape[1:]), length, median]
    with multiprocessing.get_context("fork").Pool(cores()) as pool:
        return max(pool.starmap(_time_share, [share] * cores(), chunksize=1))
