"""Audio to probabilities, events and embeddings, through the front end and windows of training."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from lscnet_jax import trained, windows
from lscnet_jax.datasets.files import find_audio
from lscnet_jax.errors import AudioError, ConfigError
from lscnet_jax.events import Timeline, in_context, window_edges_s
from lscnet_jax.features.frontend import front_end
from lscnet_jax.features.recording import MOSTLY_UNHEARD, Recording, in_groups
from lscnet_jax.parallel import ordered_map
from lscnet_jax.progress import log, progress
from lscnet_jax.results import SILENCE
from lscnet_jax.scoring import Scorer, WindowScores
from lscnet_jax.store.bundle import TrainedModel
from lscnet_jax.store.files import PathLike

EVENT_THRESHOLD = 0.5
_ALL_BUT_UNHEARD = 0.9
_GROUP_CLIPS = 32
Audio = PathLike | np.ndarray | Sequence[PathLike | np.ndarray]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Prediction:
    """A label and probabilities, or else the error that says why there are none."""

    path: str | None
    """None for an array."""
    label: str | None = None
    """The most probable class, `silence` for digital silence, or None below the threshold."""
    probabilities: dict[str, float] = field(default_factory=dict)
    error: str | None = None


class Embeddings(NamedTuple):
    paths: list[str | None]
    vectors: np.ndarray
    """A row for each of `paths`. An ensemble's members are side by side."""
    errors: dict[str, str]
    """The files that have no row, each with the cause."""


def _check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise ConfigError(f"The threshold is a probability from 0 to 1, not {threshold}.")


def expand(path: PathLike) -> list[str]:
    """The audio files below a folder. Anything else, or a folder with none, stands for itself."""
    path = os.path.expanduser(path)  # noqa: PTH111
    found = find_audio(Path(path)) if Path(path).is_dir() else []
    return [str(Path(path, file)) for file in found] or [path]


def _recordings(audio: Any, rate_hz: int | None) -> list[tuple[str | None, Recording]]:
    if isinstance(audio, str | os.PathLike):
        return [(file, Recording.from_file(file)) for file in expand(audio)]
    if not hasattr(audio, "__array__"):
        audio = list(audio)
        if not (audio and isinstance(audio[0], int | float | np.number)):
            return [pair for each in audio for pair in _recordings(each, rate_hz)]
    if rate_hz is None:
        raise ConfigError("An array needs its rate: pass sample_rate_hz.")
    return [(None, Recording.from_array(audio, round(rate_hz)))]


class Classifier:
    """A trained model. Its methods take files, folders, arrays, or lists of these.

    An array holds floats from -1 to 1 or integer PCM, and needs `sample_rate_hz`. More than two
    channels go on its last axis, and a batch is a list of arrays.

    >>> Classifier.load().predict(np.zeros(8000), sample_rate_hz=16000)[0].label
    'silence'
    """

    def __init__(self, model: TrainedModel) -> None:
        self.model, self.classes = model, model.classes
        self._scorer = Scorer(model)

    @classmethod
    def load(
        cls,
        path: PathLike | None = None,
        *,
        fold: str | int | None = None,
        cache: PathLike | None = None,
    ) -> Self:
        """Load a work folder or a bundle; by default, the bundled ESC-10 model.

        A work folder gives its refit, else its folds' ensemble, or with `fold` that fold's model.
        """
        model = trained.load_model(path, fold=None if fold is None else str(fold))
        if trained.is_bundled(path):
            log.warning(
                "Using the bundled model, trained on ESC-10 (K. J. Piczak, CC BY 3.0). It knows "
                "only these ten classes: %s. For your own, train a model and pass --model.",
                ", ".join(model.classes),
            )
        return cls(model)

    def _check_heard(self, path: str | None, recording: Recording) -> None:
        if recording.unheard <= MOSTLY_UNHEARD or recording.error:
            return
        message = (
            f"{recording.unheard:.0%} of its energy lies above "
            f"{self.model.features.sample_rate_hz // 2} Hz, the highest frequency that this model "
            "hears; train one with a higher features.sample_rate_hz"
        )
        if recording.unheard > _ALL_BUT_UNHEARD:
            recording.error = message
        else:
            log.warning("%s: %s.", path or "An array", message)

    def _each(
        self,
        named: list[tuple[str | None, Recording]],
        finish: Callable[[WindowScores], Result],
        *,
        embed: bool = False,
    ) -> Iterator[tuple[str | None, Recording, Result]]:
        """Read, score and `finish` recordings in groups, on threads."""
        front, rate_hz = front_end(self.model.features), self.model.features.sample_rate_hz

        def work(group: Sequence[Recording]) -> list[Result]:
            pieces = front.stream(recording.blocks(rate_hz) for recording in group)
            return [finish(each) for each in self._scorer.score(pieces, embed=embed).values()]

        groups = in_groups((recording for _, recording in named), _GROUP_CLIPS)
        results = (each for group in ordered_map(work, groups) for each in group)
        with progress("audio", len(named), "file") as bar:
            for (path, recording), result in zip(named, results, strict=True):
                self._check_heard(path, recording)
                bar.update()
                yield path, recording, result

    def predict(
        self, audio: Audio, *, sample_rate_hz: int | None = None, threshold: float = 0
    ) -> list[Prediction]:
        """One prediction for each file or array, in order. Bad audio gets one with an `error`."""
        _check_threshold(threshold)

        def finish(scores: WindowScores) -> tuple[str | None, dict[str, float]]:
            each = windows.temper(self._scorer.pooled(scores).astype(float), self.model.temperature)
            label = self.classes[each.argmax()] if each.max() >= threshold else None
            silent = self._scorer.pooling.is_silent(scores.levels).all()
            return SILENCE if silent else label, dict(zip(self.classes, each.tolist(), strict=True))

        return [
            Prediction(path, error=recording.error)
            if recording.error
            else Prediction(path, *result)
            for path, recording, result in self._each(_recordings(audio, sample_rate_hz), finish)
        ]

    def timeline(
        self,
        audio: PathLike | np.ndarray,
        *,
        sample_rate_hz: int | None = None,
        threshold: float = EVENT_THRESHOLD,
    ) -> Timeline:
        """What is heard when in one recording, which is read piece by piece."""
        _check_threshold(threshold)
        if len(named := _recordings(audio, sample_rate_hz)) != 1:
            raise ConfigError(f"A timeline is of one recording, not {len(named)}.")
        [(path, recording, scores)] = self._each(named, lambda scores: scores)
        if recording.error:
            raise AudioError(recording.error)
        probabilities = windows.temper(scores.probabilities.mean(axis=1), self.model.temperature)
        probabilities = in_context(probabilities, scores.levels)
        probabilities[self._scorer.pooling.is_silent(scores.levels)] = 1 / len(self.classes)
        window, frame_seconds = self.model.window_frames, self.model.features.frame_seconds
        edges_s = window_edges_s(len(probabilities), window, frame_seconds, recording.seconds)
        peak_db = 20 * np.log10(scores.levels.peak)
        return Timeline(path, self.classes, threshold, edges_s, probabilities, peak_db)

    def embed(self, audio: Audio, *, sample_rate_hz: int | None = None) -> Embeddings:
        """The last layer's input, pooled over windows as probabilities are."""
        paths, rows, errors = [], [], {}
        recordings = _recordings(audio, sample_rate_hz)
        results = self._each(recordings, self._scorer.pooled_embedding, embed=True)
        for number, (path, recording, row) in enumerate(results):
            if recording.error:
                errors[path or f"array {number}"] = recording.error
            else:
                paths.append(path)
                rows.append(row)
        return Embeddings(paths, np.array(rows, np.float32), errors)
