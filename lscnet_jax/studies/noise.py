"""Noise to add to test clips: white, pink, and real."""

from collections.abc import Sequence

import numpy as np

from lscnet_jax.audio.finding import expand
from lscnet_jax.audio.noise import coloured_noise
from lscnet_jax.audio.recording import Recording, file_identity
from lscnet_jax.datasets.clips import Clip
from lscnet_jax.errors import AudioError, DataError
from lscnet_jax.features.windows import SILENCE_DB, amplitude_of
from lscnet_jax.studies.retesting import waveform_of
from lscnet_jax.system.files import PathLike, digest
from lscnet_jax.system.workers import ordered_map

_BABBLE_VOICES = 6
_SURVEY_RATE_HZ = 8000
_AUDIBLE = amplitude_of(SILENCE_DB)


def _power(samples: np.ndarray) -> float:
    return float(np.var(samples, dtype=np.float64))


def at_ratio(signal: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """The signal with noise whose power over the clip is `snr_db` below the signal's."""
    gain = np.sqrt(_power(signal) / (_power(noise) or np.inf) / 10 ** (snr_db / 10))
    return (signal + gain * noise).astype(np.float32)


class Backgrounds:
    """Recordings of noise, of any length. A draw decodes only the stretch that it needs."""

    def __init__(self, paths: PathLike) -> None:
        self.paths = expand(paths)
        self._surveys = list(ordered_map(self._survey, self.paths))

    @staticmethod
    def _survey(path: str) -> tuple[float, np.ndarray]:
        """A recording's length, and the times of the tenths of a second that are not silent."""
        reading = Recording.from_file(path).read(_SURVEY_RATE_HZ)
        tenth, heard, done = _SURVEY_RATE_HZ // 10, [], 0
        for block in reading:
            heard.append(np.unique((done + np.flatnonzero(np.abs(block) > _AUDIBLE)) // tenth) / 10)
            done += len(block)
        try:
            seconds = reading.facts().seconds
        except AudioError as error:
            raise DataError(f"The noise recording {path}: {error}.") from None
        if not any(map(len, heard)):
            raise DataError(f"The noise recording {path}: it is silent.")
        return seconds, np.concatenate(heard)

    def draw(self, rng: np.random.Generator, samples: int, rate_hz: int) -> np.ndarray:
        """A random stretch with sound in it. A short recording is repeated."""
        chosen, wanted_s = rng.integers(len(self.paths)), samples / rate_hz
        (seconds, heard), path = self._surveys[chosen], self.paths[chosen]
        start_s = min(float(rng.choice(heard)), max(seconds - wanted_s, 0))
        stretch = Clip(path, path, (), start_s=start_s, end_s=min(start_s + wanted_s, seconds))
        return np.resize(waveform_of(stretch, rate_hz), samples)


def _babble(
    rng: np.random.Generator, clips: Sequence[Clip], samples: int, rate_hz: int
) -> np.ndarray:
    babble = np.zeros(samples)
    for chosen in rng.permutation(len(clips))[:_BABBLE_VOICES]:
        voice = waveform_of(clips[int(chosen)], rate_hz)
        voice = np.resize(np.roll(voice, rng.integers(len(voice))), samples)
        babble += voice / np.sqrt(_power(voice) or 1)
    return babble


class Noises:
    """Each kind of noise at each ratio.

    Real noise is drawn from `recordings`, or else is a babble of the fold's other classes.
    """

    def __init__(self, ratios_db: Sequence[float], recordings: PathLike | None) -> None:
        self._ratios_db = list(ratios_db)
        self._backgrounds = Backgrounds(recordings) if recordings else None
        kinds = ["white", "pink", "recorded" if recordings else "babble"]
        self.cases = [(kind, ratio) for kind in kinds for ratio in ratios_db]
        paths = self._backgrounds.paths if self._backgrounds else []
        self.key = f"noise-{digest([self._ratios_db, [file_identity(path) for path in paths]])}"

    def __call__(
        self, signal: np.ndarray, rate_hz: int, rng: np.random.Generator, others: Sequence[Clip]
    ) -> list[np.ndarray]:
        if self._backgrounds:
            real = self._backgrounds.draw(rng, len(signal), rate_hz)
        else:
            real = _babble(rng, others, len(signal), rate_hz)
        noises = [coloured_noise(rng, len(signal), 0), coloured_noise(rng, len(signal), 1), real]
        return [at_ratio(signal, noise, ratio) for noise in noises for ratio in self._ratios_db]
