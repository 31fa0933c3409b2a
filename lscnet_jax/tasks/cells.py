"""A timeline's cells: stretches that follow one another, each with a probability for every class.

A window answers for the time that is nearer to its centre than to any other's. A timed network
divides that further, into its steps.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from lscnet_jax.features.windows import Levels
from lscnet_jax.tasks.decision import DecisionRule
from lscnet_jax.tasks.familiarity import Neighbourhood
from lscnet_jax.tasks.window_scores import WindowScores

_LOPSIDED, _MORE = 3.0, 1.25
_WINDOW_MARGIN = 1.5  # One window lies further from the training clips than a clip's mean does.


class Cells(NamedTuple):
    start_s: Float[np.ndarray, " cells"]
    end_s: Float[np.ndarray, " cells"]
    probabilities: Float[np.ndarray, "cells classes"]
    is_candidate: Bool[np.ndarray, "cells classes"]
    """Whether the class makes an event there, if it passes its threshold."""
    peak_db: Float[np.ndarray, " cells"]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def stored(cls, end_s: np.ndarray, probabilities: np.ndarray) -> Self:
        """A timed network's, from the little that a run keeps of them."""
        return cls(
            np.append(0, end_s[:-1]), end_s, probabilities, probabilities > 0, np.zeros(len(end_s))
        )

    @property
    def scores(self) -> Float[np.ndarray, "cells classes"]:
        """What is set against the thresholds."""
        return np.where(self.is_candidate, self.probabilities, -1)


def in_context(levels: Levels) -> np.ndarray:
    """For each window, the one whose answer it takes.

    A window that catches only the start or the end of a sound mistakes it for a brief one. It
    takes the answer of the neighbour that holds the same part and more.
    """
    first, second = levels.first_half, levels.second_half
    whole, answering = first + second, np.arange(len(first))
    starts = (second > _LOPSIDED * first)[:-1] & (whole[1:] > _MORE * whole[:-1])
    ends = (first > _LOPSIDED * second)[1:] & (whole[:-1] > _MORE * whole[1:])
    answering[:-1] += starts
    answering[1:] -= ends
    return answering


def _smoothed(logits: np.ndarray, share: float) -> np.ndarray:
    if not share:
        return logits
    padded = np.concatenate([logits[:1], logits, logits[-1:]])
    return (1 - 2 * share) * logits + share * (padded[:-2] + padded[2:])


class CellMaker:
    """Takes one recording's windows in order. Each gets its cells once the next has come."""

    def __init__(
        self, rule: DecisionRule, frame_s: float, known: Neighbourhood | None = None
    ) -> None:
        """With `known`, a window that is unlike the training clips makes no event."""
        self._rule, self._frame_s, self._known = rule, frame_s, known
        self._held: WindowScores | None = None
        self._done = 0
        """Of the held windows: the first is kept as its successor's neighbour."""

    def _answers(self, windows: WindowScores) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and candidates, each (windows, steps, classes)."""
        rule, task = self._rule, self._rule.task
        probabilities = np.asarray(
            rule.by_step(_smoothed(windows.steps, rule.smoothing), windows.levels)
        )
        is_candidate = np.ones(probabilities.shape, bool)
        if not task.IS_TIMED:
            is_candidate = task.choose(probabilities[:, 0], None)[:, None]
            if self._known and rule.unknown_distance:
                distances = self._known.distances(windows.embeddings)
                is_candidate[distances > _WINDOW_MARGIN * rule.unknown_distance] = False
            is_silent = rule.silent_windows(windows.levels)
            answering = np.where(is_silent, np.arange(len(is_silent)), in_context(windows.levels))
            probabilities, is_candidate = probabilities[answering], is_candidate[answering]
        is_candidate[rule.silent_windows(windows.levels)] = False
        return probabilities, is_candidate & (np.arange(probabilities.shape[-1]) != rule.background)

    def _edges_s(self, windows: WindowScores, seconds: float) -> np.ndarray:
        """(windows, steps + 1). A step outside its window's own time has no length."""
        window_s, steps = self._rule.window_s, windows.steps.shape[2]
        begins_s = (windows.first_frame - 0.5) * self._frame_s
        between_s = (begins_s[1:] + begins_s[:-1] + window_s) / 2
        own_s = np.concatenate([[0], between_s, [seconds]])[:, None]
        edges_s = begins_s[:, None] + np.linspace(0, window_s, steps + 1)[None]
        edges_s[:, 0], edges_s[:, -1] = -np.inf, np.inf
        return edges_s.clip(own_s[:-1], own_s[1:]).round(6)

    def _cells(self, windows: WindowScores, wanted: slice, seconds: float) -> Cells:
        edges_s = self._edges_s(windows, seconds)[wanted]
        probabilities, is_candidate = (each[wanted] for each in self._answers(windows))
        kept = np.nonzero(np.diff(edges_s, axis=1) > 0)
        peak_db = 20 * np.log10(windows.levels.peak[wanted])[kept[0]]
        start_s, end_s = edges_s[:, :-1][kept], edges_s[:, 1:][kept]
        return Cells(start_s, end_s, probabilities[kept], is_candidate[kept], peak_db)

    def push(self, windows: WindowScores) -> Cells:
        windows = WindowScores.join([self._held, windows]) if self._held else windows
        cells = self._cells(windows, slice(self._done, -1), np.inf)
        self._held = windows.cut(slice(-2, None))
        self._done = len(self._held.logits) - 1
        return cells

    def close(self, seconds: float) -> Cells:
        """The last window's cells, up to the recording's end."""
        assert self._held, "A recording has at least one window."
        return self._cells(self._held, slice(self._done, None), seconds)


def cells_of(rule: DecisionRule, windows: WindowScores, frame_s: float, seconds: float) -> Cells:
    maker = CellMaker(rule, frame_s)
    return Cells.join([maker.push(windows), maker.close(seconds)])
