"""Audio to probabilities, events and embeddings, through the front end and windows of training."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar

import numpy as np

from lscnet_jax.audio.finding import expand
from lscnet_jax.audio.recording import MOSTLY_UNHEARD, AudioFacts, Reading, Recording, in_groups
from lscnet_jax.config import parts
from lscnet_jax.errors import AudioError, ConfigError
from lscnet_jax.features.frontend import front_end
from lscnet_jax.inference import loading
from lscnet_jax.inference.scoring import Scorer, WindowScores
from lscnet_jax.store.bundle import TrainedModel
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import log, progress
from lscnet_jax.system.workers import ordered_map
from lscnet_jax.tasks.decision import SILENCE
from lscnet_jax.tasks.events import Timeline, events_of, window_answers, window_edges_s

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


def _recordings(audio: Audio, rate_hz: int | None) -> list[tuple[str | None, Recording]]:
    if isinstance(audio, str | os.PathLike):
        return [(file, Recording.from_file(file)) for file in expand(audio)]
    if not hasattr(audio, "__array__"):
        audio = list(audio)
        if not (audio and isinstance(audio[0], int | float | np.number)):
            return [pair for each in audio for pair in _recordings(each, rate_hz)]
    if rate_hz is None:
        raise ConfigError("An array needs its rate: pass sample_rate_hz.")
    return [(None, Recording.from_array(np.asarray(audio), round(rate_hz)))]


class Classifier:
    """A trained model. Its methods take files, folders, arrays, or lists of these.

    An array holds floats from -1 to 1 or integer PCM, and needs `sample_rate_hz`. More than two
    channels go on its last axis, and a batch is a list of arrays.

    >>> Classifier.load().predict(np.zeros(8000), sample_rate_hz=16000)[0].label
    'silence'
    """

    def __init__(self, model: TrainedModel) -> None:
        self.model, self.classes = model, model.classes
        self._scorer = Scorer(model.blueprint, [member.variables for member in model.members])

    @classmethod
    def load(
        cls,
        path: PathLike | None = None,
        *,
        fold: str | int | None = None,
        code: parts.Code = None,
        cache: PathLike | None = None,
    ) -> Self:
        """Load a work folder or a bundle; by default, the bundled ESC-10 model.

        A work folder gives its refit, else its folds' ensemble, or with `fold` that fold's model.
        `code` names the Python files or folders that hold the model's own parts, if it has any.
        """
        parts.allow(code)
        model = loading.load_model(path, fold=None if fold is None else str(fold))
        if loading.is_bundled(path):
            log.warning(
                "Using the bundled model, trained on ESC-10 (K. J. Piczak, CC BY 3.0). It knows "
                "only these ten classes: %s. For your own, train a model and pass --model.",
                ", ".join(model.classes),
            )
        return cls(model)

    def _facts(self, path: str | None, reading: Reading) -> AudioFacts:
        """Raises `AudioError` for audio that is bad, or that this model all but cannot hear."""
        facts = reading.facts()
        if facts.unheard > MOSTLY_UNHEARD:
            message = (
                f"{facts.unheard:.0%} of its energy lies above "
                f"{self.model.blueprint.features.sample_rate_hz // 2} Hz, the highest frequency "
                "that this model hears; train one with a higher features.sample_rate_hz"
            )
            if facts.unheard > _ALL_BUT_UNHEARD:
                raise AudioError(message)
            log.warning("%s: %s.", path or "An array", message)
        return facts

    def _each(
        self,
        named: list[tuple[str | None, Recording]],
        finish: Callable[[str | None, WindowScores, AudioFacts], Result],
        *,
        embed: bool = False,
    ) -> Iterator[tuple[str | None, Result | AudioError]]:
        """Read, score and `finish` recordings in groups, on threads."""
        features = self.model.blueprint.features
        front, paths = front_end(features), (path for path, _ in named)

        def work(
            group: list[tuple[str | None, Recording]],
        ) -> list[tuple[str | None, Result | AudioError]]:
            readings = [recording.read(features.sample_rate_hz) for _, recording in group]
            scores, results = self._scorer.score(front.stream(readings), embed=embed), []
            for number, (path, _) in enumerate(group):
                try:
                    facts = self._facts(path, readings[number])
                    results.append((path, finish(path, scores[number], facts)))
                except AudioError as error:
                    results.append((path, error))
            return results

        recordings = in_groups((recording for _, recording in named), _GROUP_CLIPS)
        groups = ([(next(paths), each) for each in group] for group in recordings)
        with progress("audio", len(named), "file") as bar:
            for results in ordered_map(work, groups):
                bar.update(len(results))
                yield from results

    def predict(
        self, audio: Audio, *, sample_rate_hz: int | None = None, threshold: float = 0
    ) -> list[Prediction]:
        """One prediction for each file or array, in order. Bad audio gets one with an `error`."""
        _check_threshold(threshold)

        rule = self.model.rule

        def finish(path: str | None, scores: WindowScores, _: AudioFacts) -> Prediction:
            pooled = rule.pool(scores.logits, scores.levels)
            each = rule.calibrate(pooled.probabilities.astype(float))
            [chosen] = rule.choose(each[None], pooled.is_silent[None], threshold)
            label = self.classes[each.argmax()] if chosen.any() else None
            probabilities = dict(zip(self.classes, each.tolist(), strict=True))
            return Prediction(path, SILENCE if pooled.is_silent else label, probabilities)

        return [
            Prediction(path, error=str(result)) if isinstance(result, AudioError) else result
            for path, result in self._each(_recordings(audio, sample_rate_hz), finish)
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
        blueprint = self.model.blueprint

        def finish(path: str | None, scores: WindowScores, facts: AudioFacts) -> Timeline:
            probabilities, active = window_answers(
                self.model.rule, scores.logits, scores.levels, threshold
            )
            edges_s = window_edges_s(
                len(active),
                blueprint.window_frames,
                blueprint.features.frame_seconds,
                facts.seconds,
            )
            events = events_of(active, probabilities, edges_s, self.classes)
            peak_db = 20 * np.log10(scores.levels.peak)
            return Timeline(path, self.classes, threshold, edges_s, probabilities, peak_db, events)

        [(_, result)] = self._each(named, finish)
        if isinstance(result, AudioError):
            raise result
        return result

    def embed(self, audio: Audio, *, sample_rate_hz: int | None = None) -> Embeddings:
        """The last layer's input, pooled over windows as probabilities are."""
        rule = self.model.rule

        def finish(_path: str | None, scores: WindowScores, _: AudioFacts) -> np.ndarray:
            weights = rule.weights(rule.by_window(scores.logits), scores.levels)
            return np.tensordot(weights, scores.embeddings, 1).ravel()

        paths, rows, errors = [], [], {}
        results = self._each(_recordings(audio, sample_rate_hz), finish, embed=True)
        for number, (path, result) in enumerate(results):
            if isinstance(result, AudioError):
                errors[path or f"array {number}"] = str(result)
            else:
                paths.append(path)
                rows.append(result)
        return Embeddings(paths, np.array(rows, np.float32), errors)
