"""The listeners: what a model makes of one recording's windows."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lscnet_jax.store.bundle import TrainedModel
from lscnet_jax.tasks.cells import CellMaker, Cells
from lscnet_jax.tasks.decision import SILENCE, UNKNOWN, DecisionRule
from lscnet_jax.tasks.familiarity import familiarity_at
from lscnet_jax.tasks.timelines import Timeline, TimelineMaker
from lscnet_jax.tasks.window_scores import WindowScores


@dataclass(frozen=True)
class Prediction:
    """A label and probabilities, or else the error that says why there are none."""

    path: str | None
    """None for an array."""
    label: str | None = None
    """The most probable of `labels`; else `silence`, `unknown`, or None if no class passes."""
    probabilities: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    labels: list[str] = field(default_factory=list)
    """All that pass their thresholds, the most probable first."""
    familiarity: float | None = None
    """From 0 to 1, and under a half for a sound unlike the training data. None for silence, and
    from a model that keeps no record of its training clips."""


def predict_clip(
    model: TrainedModel,
    rule: DecisionRule,
    closed_set: bool,
    path: str | None,
    windows: WindowScores,
) -> Prediction:
    pooled = rule.pool(windows.logits, windows.levels)
    each = rule.calibrate(pooled.probabilities.astype(float))
    probabilities = dict(zip(model.classes, each.tolist(), strict=True))
    if pooled.is_silent:
        return Prediction(path, SILENCE, probabilities)
    [is_chosen], familiarity = rule.choose(each[None], pooled.is_silent[None]), None
    if model.neighbourhood and rule.unknown_distance:
        embedding = rule.embedding(windows.logits, windows.levels, windows.embeddings)
        distance = model.neighbourhood.distances(embedding[None])
        familiarity = float(familiarity_at(distance, rule.unknown_distance)[0])
        if not closed_set and rule.is_unknown(familiarity, is_chosen):
            return Prediction(path, UNKNOWN, probabilities, familiarity=familiarity)
    chosen = np.flatnonzero(is_chosen)
    labels = [model.classes[i] for i in chosen[np.argsort(-each[chosen], kind="stable")].tolist()]
    return Prediction(path, labels[0] if labels else None, probabilities, None, labels, familiarity)


class WholeClip[Result]:
    """For a result that needs all the windows at once."""

    def __init__(self, result: Callable[[str | None, WindowScores], Result]) -> None:
        self._result, self._parts = result, list[WindowScores]()

    def add(self, windows: WindowScores) -> None:
        self._parts.append(windows)

    def finish(self, path: str | None, _seconds: float) -> Result:
        return self._result(path, WindowScores.join(self._parts))


class AllCells:
    def __init__(self, maker: CellMaker) -> None:
        self._maker, self._parts = maker, list[Cells]()

    def add(self, windows: WindowScores) -> None:
        self._parts.append(self._maker.push(windows))

    def finish(self, _path: str | None, seconds: float) -> Cells:
        return Cells.join([*self._parts, self._maker.close(seconds)])


@dataclass(frozen=True)
class TimelineListener:
    cells: CellMaker
    maker: TimelineMaker

    def add(self, windows: WindowScores) -> None:
        self.maker.add(self.cells.push(windows))

    def finish(self, path: str | None, seconds: float) -> Timeline:
        self.maker.add(self.cells.close(seconds))
        return self.maker.timeline(path)
