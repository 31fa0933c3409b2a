"""Testing models that were trained clean on clips with noise added to the waveform."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from lscnet_jax.classifier import expand
from lscnet_jax.datasets.clips import Clip, Dataset
from lscnet_jax.datasets.demo import coloured_noise
from lscnet_jax.errors import DataError
from lscnet_jax.features.frontend import front_end
from lscnet_jax.features.recording import Recording, file_source
from lscnet_jax.parallel import ordered_map
from lscnet_jax.progress import progress
from lscnet_jax.results import Predictions
from lscnet_jax.scoring import Scorer
from lscnet_jax.store.files import PathLike, digest
from lscnet_jax.store.run import Run, Split
from lscnet_jax.windows import SILENCE_DB, amplitude_of

_BABBLE_VOICES = 6
_MOST_SECONDS = 3600
_SURVEY_RATE_HZ = 8000
_AUDIBLE = amplitude_of(SILENCE_DB)


def _waveform(clip: Clip, rate_hz: int, fingerprint: str | None = None) -> np.ndarray:
    recording = Recording.from_file(clip.path, clip.start_s, clip.end_s)
    blocks = list(recording.blocks(rate_hz, _MOST_SECONDS))
    if recording.error or fingerprint not in (None, recording.fingerprint):
        raise DataError(
            f"{clip.path}: {recording.error or 'it has changed since it was prepared'}."
        )
    return np.concatenate(blocks)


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
        recording, tenth, heard, done = Recording.from_file(path), _SURVEY_RATE_HZ // 10, [], 0
        for block in recording.blocks(_SURVEY_RATE_HZ):
            heard.append(np.unique((done + np.flatnonzero(np.abs(block) > _AUDIBLE)) // tenth) / 10)
            done += len(block)
        if recording.error or not any(map(len, heard)):
            raise DataError(f"The noise recording {path}: {recording.error or 'it is silent'}.")
        return recording.seconds, np.concatenate(heard)

    def draw(self, rng: np.random.Generator, samples: int, rate_hz: int) -> np.ndarray:
        """A random stretch with sound in it. A short recording is repeated."""
        chosen, wanted_s = rng.integers(len(self.paths)), samples / rate_hz
        (seconds, heard), path = self._surveys[chosen], self.paths[chosen]
        start_s = min(float(rng.choice(heard)), max(seconds - wanted_s, 0))
        stretch = Clip(path, path, "", start_s=start_s, end_s=min(start_s + wanted_s, seconds))
        return np.resize(_waveform(stretch, rate_hz), samples)


class NoiseTest:
    """White, pink and real noise. Every model hears the same noise on the same clip.

    Real noise is drawn from `recordings`, or else is a babble of the fold's other classes.
    """

    def __init__(
        self, dataset: Dataset, ratios_db: Sequence[float], recordings: PathLike | None
    ) -> None:
        self._clips, self.ratios_db = {clip.id: clip for clip in dataset.clips}, list(ratios_db)
        self._backgrounds = Backgrounds(recordings) if recordings else None
        self.kinds = ["white", "pink", "recorded" if recordings else "babble"]
        paths = self._backgrounds.paths if self._backgrounds else []
        self._key = digest([self.ratios_db, [file_source(path) for path in paths]])

    def _babble(
        self, rng: np.random.Generator, ids: Sequence[str], samples: int, rate_hz: int
    ) -> np.ndarray:
        babble = np.zeros(samples)
        for chosen in rng.permutation(len(ids))[:_BABBLE_VOICES]:
            voice = _waveform(self._clips[ids[int(chosen)]], rate_hz)
            voice = np.resize(np.roll(voice, rng.integers(len(voice))), samples)
            babble += voice / np.sqrt(_power(voice) or 1)
        return babble

    def _mixtures(self, run: Run, clip: int, others: np.ndarray) -> list[np.ndarray]:
        entries, rate_hz = run.catalog.entries, run.config.features.sample_rate_hz
        entry = entries[clip]
        signal = _waveform(self._clips[entry.id], rate_hz, entry.fingerprint)
        rng = np.random.default_rng(zlib.crc32(entry.fingerprint.encode()))
        if self._backgrounds:
            real = self._backgrounds.draw(rng, len(signal), rate_hz)
        else:
            ids = [entries[i].id for i in others[run.catalog.labels[others] != entry.label]]
            real = self._babble(rng, ids, len(signal), rate_hz)
        noises = [coloured_noise(rng, len(signal), 0), coloured_noise(rng, len(signal), 1), real]
        return [at_ratio(signal, noise, ratio) for noise in noises for ratio in self.ratios_db]

    def _score(self, runs: Sequence[Run], split: Split) -> np.ndarray:
        """(run, clip, condition, class), for runs that differ only in their seeds."""
        run, clips = runs[0], runs[0].catalog.in_folds([split.scored])
        scorers = [Scorer(each.bare_model(each.weights(split))) for each in runs]

        def score(clip: int) -> Any:
            frames = list(
                enumerate(front_end(run.config.features).batch(self._mixtures(run, clip, clips)))
            )
            return [
                [each.pooled(scores) for scores in each.score(frames).values()] for each in scorers
            ]

        results = []
        with progress(f"noise, {split.name}", len(clips), "clip") as bar:
            for result in ordered_map(score, clips):
                results.append(result)
                bar.update()
        return np.array(results, np.float32).swapaxes(0, 1)

    def predictions(
        self, runs: Sequence[Run], folds: Sequence[str]
    ) -> dict[str, list[list[Predictions]]]:
        """By kind of noise, then ratio, then seed. What was scored before is read back."""
        name, splits = f"noise-{self._key}", [runs[0].split(fold) for fold in folds]
        for split in splits:
            if pending := [run for run in runs if run.extra(split, name) is None]:
                for run, probabilities in zip(pending, self._score(pending, split), strict=True):
                    run.store_extra(split, name, probabilities)
        stored: Any = [{split.scored: run.extra(split, name) for split in splits} for run in runs]

        def under(condition: int) -> list[Predictions]:
            return [
                Predictions(run.catalog, {fold: each[:, condition] for fold, each in own.items()})
                for run, own in zip(runs, stored, strict=True)
            ]

        count = len(self.ratios_db)
        return {
            kind: [under(i * count + j) for j in range(count)] for i, kind in enumerate(self.kinds)
        }
