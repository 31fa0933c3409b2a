"""The one rule that turns a model's window logits into answers. It is stored with the model.

`predict`, timelines, `evaluate` and every export use it.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple, Self

import numpy as np

from lscnet_jax.datasets.clips import is_background
from lscnet_jax.features.windows import SILENCE_DB, AnyArray, Levels, amplitude_of
from lscnet_jax.tasks.salience import salience
from lscnet_jax.tasks.task import Chosen, Probabilities, Task, task_named
from lscnet_jax.tasks.thresholds import DEFAULT_THRESHOLD

SILENCE, UNKNOWN = "silence", "unknown"
_HISS_DB = -72.0
_STEADY = 1.5  # A window's peak over its mean amplitude.


class Pooled[Array: AnyArray](NamedTuple):
    """One clip's result, or with a first axis those of many."""

    probabilities: Array
    """Uncalibrated."""
    is_silent: Array

    def at(self, index: tuple[slice, int]) -> Pooled[np.ndarray]:
        return Pooled(*(np.asarray(each)[index] for each in self))


def stacked(clips: Sequence[Pooled[np.ndarray]], classes: int) -> Pooled[np.ndarray]:
    return Pooled(
        np.array([each.probabilities for each in clips], np.float32).reshape(-1, classes),
        np.array([each.is_silent for each in clips], bool),
    )


@dataclass(frozen=True)
class DecisionRule:
    task_name: str
    window_s: float
    hiss_db: float
    """A steady window below this is silent. To a model that ignores gain, it would be rain."""
    background: int | None
    """The class that means "none of the others"."""
    silence: int | None
    """The class that a silent clip is scored as."""
    temperature: float = 1.0
    thresholds: tuple[float, ...] | None = None
    """By class, for clips. None leaves them to the task."""
    event_thresholds: tuple[float, ...] | None = None
    smoothing: float = 0.0
    """Each neighbour's share of a window's logits in a timeline."""
    bridged_gap_s: float = 0.0
    """Events of a class that lie no further apart are one."""
    unknown_distance: float | None = None
    """See `tasks.familiarity`."""

    @classmethod
    def untuned(
        cls, task_name: str, classes: Sequence[str], window_s: float, ignores_gain: bool
    ) -> Self:
        names = [name.lower() for name in classes]
        background = next((i for i, name in enumerate(names) if is_background(name)), None)
        silence = names.index(SILENCE) if SILENCE in names else background
        hiss_db = _HISS_DB if ignores_gain else SILENCE_DB
        gap_s = window_s / 2 if task_named(task_name).IS_TIMED else 0.0
        return cls(task_name, window_s, hiss_db, background, silence, bridged_gap_s=gap_s)

    def for_the_field(self, class_count: int, is_pretrained: bool) -> Self:
        """Scenes hold more of the classes, and fewer other sounds, than any recording does."""
        threshold, smoothing = (0.75, 0.2) if is_pretrained else (0.93, 0.0)
        return dataclasses.replace(
            self, event_thresholds=(threshold,) * class_count, smoothing=smoothing
        )

    @property
    def task(self) -> Task:
        return task_named(self.task_name)

    @property
    def thresholds_of_events(self) -> np.ndarray:
        return np.array(self.event_thresholds or DEFAULT_THRESHOLD)

    def silent_windows(self, levels: Levels, xp: ModuleType = np) -> AnyArray:
        is_steady = levels.peak < _STEADY * (levels.first_half + levels.second_half) / 2
        return levels.peak < xp.where(
            is_steady, amplitude_of(self.hiss_db), amplitude_of(SILENCE_DB)
        )

    def by_window(self, logits: AnyArray, xp: ModuleType = np) -> AnyArray:
        """Uncalibrated probabilities: the mean over members of (windows, members, classes)."""
        return self.task.activate(logits, xp).mean(axis=1)

    def by_step(self, steps: AnyArray, levels: Levels, xp: ModuleType = np) -> AnyArray:
        """A timeline's probabilities, (windows, steps, classes), from its members' logits."""
        probabilities = self.task.in_timeline(steps, xp).mean(axis=1)
        probabilities = probabilities if self.task.IS_TIMED else self.calibrate(probabilities)
        quiet = 0.0 if self.task.IS_TIMED else self.task.in_silence(steps.shape[-1])
        return xp.where(self.silent_windows(levels, xp)[:, None, None], quiet, probabilities)

    def weights(self, by_window: AnyArray, levels: Levels, xp: ModuleType = np) -> AnyArray:
        """Each window's say in its clip's result. Windows heard as background have little."""
        if self.background is not None:
            foreground = 1.05 - by_window[:, self.background]
            levels = Levels(*(each * foreground for each in levels))
        return salience(levels, self.window_s, xp)

    def pool[Array: AnyArray](
        self, logits: Array, levels: Levels, xp: ModuleType = np
    ) -> Pooled[Array]:
        by_window = self.by_window(logits, xp)
        pooled = self.task.pool(by_window, self.weights(by_window, levels, xp))
        is_silent = xp.where(self.silent_windows(levels, xp), 0.0, 1.0).sum() == 0
        quiet = self.task.in_silence(logits.shape[-1])
        return Pooled(xp.where(is_silent, quiet, pooled), is_silent)

    def embedding(
        self, logits: AnyArray, levels: Levels, embeddings: AnyArray, xp: ModuleType = np
    ) -> AnyArray:
        """A clip's, (members, embedding), from its windows'."""
        weights = self.weights(self.by_window(logits, xp), levels, xp)
        return (weights[:, None, None] * embeddings).sum(axis=0)

    def calibrate[Array: AnyArray](self, probabilities: Array) -> Array:
        return self.task.temper(probabilities, self.temperature)  # pyright: ignore[reportReturnType]

    def choose(self, calibrated: Probabilities, is_silent: np.ndarray) -> Chosen:
        """The classes that each clip is taken to have."""
        as_silence = np.arange(calibrated.shape[1]) == self.silence
        thresholds = np.array(self.thresholds) if self.thresholds else None
        return np.where(is_silent[:, None], as_silence, self.task.choose(calibrated, thresholds))

    def is_unknown(self, familiarity: float, is_chosen: np.ndarray) -> bool:
        """A timed network has learned to hear its classes through sounds that it does not know."""
        is_found = (is_chosen & (np.arange(len(is_chosen)) != self.background)).any()
        return familiarity < 0.5 and not (self.task.IS_TIMED and is_found)
