"""Audio to probabilities, events and embeddings, through the front end and windows of training."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from lscnet_jax.config import parts
from lscnet_jax.errors import AudioError, ConfigError
from lscnet_jax.inference import loading
from lscnet_jax.inference.answers import (
    AllCells,
    Prediction,
    TimelineListener,
    WholeClip,
    predict_clip,
)
from lscnet_jax.inference.listening import Audio, Named, listen_to, recordings_of
from lscnet_jax.inference.scoring import Scorer
from lscnet_jax.inference.streams import Stream
from lscnet_jax.store.arrays import encode_arrays
from lscnet_jax.store.bundle import TrainedModel
from lscnet_jax.system.files import PathLike, digest
from lscnet_jax.system.progress import log
from lscnet_jax.tasks.cells import CellMaker, Cells
from lscnet_jax.tasks.decision import DecisionRule
from lscnet_jax.tasks.events import EventFinder
from lscnet_jax.tasks.timelines import Timeline, TimelineMaker
from lscnet_jax.tasks.window_scores import WindowScores


class Embeddings(NamedTuple):
    paths: list[str | None]
    vectors: np.ndarray
    """A row for each of `paths`. An ensemble's members are side by side."""
    errors: dict[str, str]
    """The files that have no row, each with the cause."""


class Classifier:
    """A trained model. Its methods take files, folders, arrays, or lists of these.

    An array holds floats from -1 to 1 or integer PCM, and needs `sample_rate_hz`. More than two
    channels go on its last axis, and a batch is a list of arrays. A `threshold` replaces the
    model's own for every class. With `closed_set`, no sound is unknown.

    >>> Classifier.load().predict(np.zeros(8000), sample_rate_hz=16000)[0].label
    'silence'
    """

    def __init__(self, model: TrainedModel) -> None:
        self.model, self.classes = model, model.classes
        self._variables = [member.variables for member in model.members]
        self._scorer = Scorer(model.blueprint, self._variables)

    @classmethod
    def load(
        cls,
        path: PathLike | None = None,
        *,
        fold: str | int | None = None,
        code: parts.Code = None,
        cache: PathLike | None = None,
    ) -> Self:
        """Load a work folder, a bundle or `efficientat`; by default, the bundled ESC-10 model.

        A work folder gives its refit, else its folds' ensemble, or with `fold` that fold's model.
        `code` names the Python files or folders that hold the model's own parts, if it has any.
        """
        parts.allow(code)
        model = loading.load_model(path, fold=None if fold is None else str(fold), cache=cache)
        if loading.is_bundled(path):
            log.warning(
                "Using the bundled model, trained on ESC-10 (K. J. Piczak, CC BY 3.0). It knows "
                "only these ten classes: %s. For your own, train a model and pass --model.",
                ", ".join(model.classes),
            )
        return cls(model)

    def identity(self) -> str:
        """A hash of all that its answers depend on."""
        weights = [digest(encode_arrays(variables)) for variables in self._variables]
        described = map(dataclasses.asdict, (self.model.blueprint, self.model.rule))
        return digest([self.classes, weights, *described])

    def _rule(self, threshold: float | None) -> DecisionRule:
        if threshold is None:
            return self.model.rule
        if not 0 <= threshold <= 1:
            raise ConfigError(f"The threshold is a probability from 0 to 1, not {threshold}.")
        for_all = (float(threshold),) * len(self.classes)
        return dataclasses.replace(self.model.rule, thresholds=for_all, event_thresholds=for_all)

    def _rejects_windows(self, closed_set: bool) -> bool:
        return bool(
            not closed_set and self.model.neighbourhood and not self.model.blueprint.is_timed
        )

    def _cell_maker(self, closed_set: bool) -> CellMaker:
        known = self.model.neighbourhood if self._rejects_windows(closed_set) else None
        return CellMaker(self.model.rule, self.model.blueprint.features.frame_seconds, known)

    def predict(
        self,
        audio: Audio,
        *,
        sample_rate_hz: int | None = None,
        threshold: float | None = None,
        closed_set: bool = False,
    ) -> list[Prediction]:
        """One prediction for each file or array, in order. Bad audio gets one with an `error`."""
        predict = functools.partial(predict_clip, self.model, self._rule(threshold), closed_set)
        named, embed = recordings_of(audio, sample_rate_hz), bool(self.model.neighbourhood)
        return [
            Prediction(path, error=str(result)) if isinstance(result, AudioError) else result
            for path, result in listen_to(
                named, self._scorer, lambda: WholeClip(predict), embed=embed
            )
        ]

    def _timelines(
        self, named: Sequence[Named], threshold: float | None, closed_set: bool
    ) -> Iterator[tuple[str | None, Timeline | AudioError]]:
        rule = self._rule(threshold)

        def listener() -> TimelineListener:
            return TimelineListener(self._cell_maker(closed_set), TimelineMaker(rule, self.classes))

        return listen_to(named, self._scorer, listener, embed=self._rejects_windows(closed_set))

    def timelines(
        self,
        audio: Audio,
        *,
        sample_rate_hz: int | None = None,
        threshold: float | None = None,
        closed_set: bool = False,
    ) -> Iterator[tuple[str | None, Timeline | AudioError]]:
        """Each recording's path, and its timeline or why it has none."""
        return self._timelines(recordings_of(audio, sample_rate_hz), threshold, closed_set)

    def timeline(
        self,
        audio: PathLike | np.ndarray,
        *,
        sample_rate_hz: int | None = None,
        threshold: float | None = None,
        closed_set: bool = False,
    ) -> Timeline:
        """What is heard when in one recording, which is read piece by piece."""
        if len(named := recordings_of(audio, sample_rate_hz)) != 1:
            raise ConfigError(f"A timeline is of one recording, not {len(named)}.")
        [(_, result)] = self._timelines(named, threshold, closed_set)
        if isinstance(result, AudioError):
            raise result
        return result

    def cells(self, named: Sequence[Named]) -> Iterator[Cells | AudioError]:
        """All that each recording's events follow from, whatever the thresholds."""
        embed = self._rejects_windows(closed_set=False)
        results = listen_to(
            named, self._scorer, lambda: AllCells(self._cell_maker(False)), embed=embed
        )
        return (result for _, result in results)

    def stream(
        self, sample_rate_hz: int, *, threshold: float | None = None, closed_set: bool = False
    ) -> Stream:
        """An object with `push(samples)` and `close()`, each returning the events that ended."""
        return Stream(
            int(sample_rate_hz),
            Scorer(self.model.blueprint, self._variables, live=True),
            self._cell_maker(closed_set),
            EventFinder(self._rule(threshold), self.classes),
            self._rejects_windows(closed_set),
        )

    def embed(self, audio: Audio, *, sample_rate_hz: int | None = None) -> Embeddings:
        """The last layer's input, pooled over windows by their salience."""

        def pooled(_path: str | None, own: WindowScores) -> np.ndarray:
            return np.ravel(self.model.rule.embedding(own.logits, own.levels, own.embeddings))

        paths, rows, errors = [], [], {}
        named = recordings_of(audio, sample_rate_hz)
        results = listen_to(named, self._scorer, lambda: WholeClip(pooled), embed=True)
        for number, (path, result) in enumerate(results):
            if isinstance(result, AudioError):
                errors[path or f"array {number}"] = str(result)
            else:
                paths.append(path)
                rows.append(result)
        return Embeddings(paths, np.array(rows, np.float32), errors)
