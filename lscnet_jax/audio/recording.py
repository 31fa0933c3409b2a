"""One piece of audio, from a file or an array, as checked mono blocks at the model's rate."""

import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import soxr
import xxhash
from numpy.typing import ArrayLike

from lscnet_jax.audio.decoded import BLOCK_SECONDS, Decoded, check_segment
from lscnet_jax.audio.decoders import decode
from lscnet_jax.audio.mixing import channel_mean, float_full_scale, mono_blocks
from lscnet_jax.errors import AudioError, ConfigError

MAX_HOURS = 48
MOSTLY_UNHEARD = 0.6
"""A recording with more of its energy than this above the Nyquist frequency needs a higher rate."""
_RATES_HZ = (100, 2_000_000)
_USUAL_BYTES_PER_S = 192_000
_MAX_CHANNELS = 64


def _energy(samples: np.ndarray) -> float:
    return float(np.einsum("i,i->", samples, samples))


def check_rate(rate_hz: int) -> None:
    if not _RATES_HZ[0] <= rate_hz <= _RATES_HZ[1]:
        raise AudioError(f"its sample rate, {rate_hz} Hz, is not from 100 Hz to 2 MHz")


def _is_pcm(array: np.ndarray) -> bool:
    """Integers, as against floats. Raises `AudioError` for an array that is neither."""
    is_pcm = array.dtype.kind in "iu" and array.itemsize <= 4
    if array.ndim not in (1, 2) or not (is_pcm or array.dtype.kind == "f"):
        raise AudioError(f"an array of {array.dtype} with shape {array.shape} is not audio")
    return is_pcm


def _check_energy(energy: float) -> None:
    if not energy < 1e30:
        raise AudioError("it holds NaN, infinite or absurdly large samples")


def pushed_as_mono(samples: ArrayLike) -> np.ndarray:
    """A stream's next samples. A piece is too short to guess its scale or polarity from."""
    _is_pcm(array := np.asarray(samples))
    audio = array[:, None] if array.ndim == 1 else array
    if not 0 < audio.shape[1] <= _MAX_CHANNELS:
        raise AudioError(f"an array of shape {array.shape} is not (samples, 1 to 64 channels)")
    _check_energy(_energy(mono := channel_mean(audio, frozenset())))
    return mono


class AudioFacts(NamedTuple):
    """What reading a recording to its end finds out."""

    seconds: float
    rate_hz: int
    fingerprint: str
    """A hash of the decoded samples: the same for a WAV file and its FLAC copy."""
    unheard: float
    """The share of the energy that lies above the Nyquist frequency that it was read for."""


class Reading:
    """One pass over a recording, as mono float32 blocks. Bad audio ends it early, without
    raising, so that the recordings in a batch with it go on."""

    def __init__(self, blocks: Generator[np.ndarray, None, AudioFacts]) -> None:
        self._blocks = blocks
        self._result: AudioFacts | AudioError = AudioError("it was not read to its end")

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            self._result = yield from self._blocks
        except AudioError as error:
            self._result = AudioError(str(error))  # Without the traceback, which holds samples.
        except OSError as error:
            self._result = AudioError(error.strerror or str(error))

    def facts(self) -> AudioFacts:
        """Once the blocks have run out. Raises `AudioError` if they did so early."""
        if isinstance(self._result, AudioError):
            raise self._result
        return self._result


@dataclass(frozen=True)
class Recording:
    """Audio that can be read block by block."""

    _open: Callable[[], Decoded]
    size_bytes: int
    """About how much is to be read."""

    @classmethod
    def from_file(cls, path: str, start_s: float = 0, end_s: float | None = None) -> Self:
        def opener() -> Decoded:
            decoded = decode(path, start_s, end_s)
            check_segment(start_s, end_s, decoded.seconds)
            return decoded._replace(seconds=(end_s or decoded.seconds) - start_s)

        file = Path(path)
        size_bytes = file.stat().st_size if file.is_file() else 0
        if end_s is not None:
            size_bytes = int(min(size_bytes, max(end_s - start_s, 0) * _USUAL_BYTES_PER_S))
        return cls(opener, size_bytes)

    @classmethod
    def from_array(cls, samples: ArrayLike, rate_hz: int) -> Self:
        """Floats from -1 to 1, or integer PCM. Of two axes, the shorter is the channels.

        Floats on the scale of 16, 24 or 32-bit PCM are scaled down. More than two channels must
        come last, since (8, samples) is as likely to be a batch.
        """
        array = np.asarray(samples)
        if array.ndim > 2 or (array.ndim == 2 and 2 < len(array) < array.shape[1]):
            raise ConfigError(
                f"An array of shape {array.shape} looks like a batch. Pass a batch as a list of "
                "arrays, list(array), or one recording's channels as (samples, channels), array.T."
            )

        def opener() -> Decoded:
            pcm = _is_pcm(array)
            audio = array[:, None] if array.ndim == 1 else array
            audio = audio.T if array.ndim == 2 and len(audio) < audio.shape[1] else audio
            if not 0 < audio.shape[1] <= _MAX_CHANNELS:
                raise AudioError(f"an array of shape {array.shape} has no axis of 1 to 64 channels")
            size = max(BLOCK_SECONDS * rate_hz, 1)
            pieces = [audio[i : i + size] for i in range(0, len(audio), size)]
            full_scale = 1 if pcm else float_full_scale(pieces)
            blocks = (
                piece if full_scale == 1 else np.divide(piece, full_scale, dtype=np.float32)
                for piece in pieces
            )
            return Decoded(rate_hz, len(audio) / max(rate_hz, 1), blocks)

        return cls(opener, array.nbytes)

    def read(self, rate_hz: int, max_seconds: float = MAX_HOURS * 3600) -> Reading:
        return Reading(self._blocks(rate_hz, max_seconds))

    def samples(self, rate_hz: int, max_seconds: float = 3600) -> tuple[np.ndarray, AudioFacts]:
        """All of it at once. Raises `AudioError`."""
        blocks = list(reading := self.read(rate_hz, max_seconds))
        facts = reading.facts()
        return np.concatenate(blocks), facts

    def _blocks(self, rate_hz: int, max_seconds: float) -> Generator[np.ndarray, None, AudioFacts]:
        own_hz, promised_s, blocks = self._open()
        check_rate(own_hz)

        def check_length(seconds: float) -> None:
            if seconds > max_seconds:
                raise AudioError(
                    f"its length, {seconds / 3600:,.1f} hours, is past the limit of "
                    f"{max_seconds / 3600:.1f} hours"
                )

        check_length(promised_s)
        resampler = soxr.ResampleStream(own_hz, rate_hz, 1) if own_hz != rate_hz else None
        digest, samples, energy, kept = xxhash.xxh3_64(), 0, 0.0, 0.0
        for mono in mono_blocks(blocks, lambda: self._open().blocks):
            digest.update(mono.data)
            samples += len(mono)
            energy += _energy(mono)
            check_length(samples / own_hz)
            _check_energy(energy)
            if resampler:
                mono = resampler.resample_chunk(mono)
                kept += _energy(mono)
            yield mono
        if not samples:
            raise AudioError("it holds no samples")
        unheard = 0.0
        if resampler:
            yield (tail := resampler.resample_chunk(np.zeros(0, np.float32), last=True))
            if energy and own_hz > rate_hz:
                unheard = max(1 - (kept + _energy(tail)) / rate_hz / (energy / own_hz), 0)
        return AudioFacts(samples / own_hz, own_hz, digest.hexdigest(), unheard)


def file_identity(path: str) -> str:
    """A name for a file's bytes, which its segments and its copies share."""
    status = Path(path).stat()
    return _hash_file(path, status.st_size, status.st_ctime_ns)


@functools.lru_cache(2**14)  # Enough that a shuffled table hashes each long file once.
def _hash_file(path: str, *_version: int) -> str:
    digest = xxhash.xxh3_64()
    with Path(path).open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return f"file:{digest.hexdigest()}"


def in_groups(recordings: Iterable[Recording], most: int) -> Iterator[Sequence[Recording]]:
    """Runs of up to `most` recordings to batch together. Large ones go in smaller groups."""
    group: list[Recording] = []
    for recording in recordings:
        group.append(recording)
        if len(group) == most or sum(each.size_bytes for each in group) > 2**24:
            yield group
            group = []
    if group:
        yield group
