"""The one rule that turns a model's window logits into answers. It is stored with the model.

`predict`, timelines, `evaluate` and every export use it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from lscnet_jax.features.windows import SILENCE_DB, AnyArray, Levels, amplitude_of
from lscnet_jax.tasks.salience import salience
from lscnet_jax.tasks.task import Chosen, Probabilities, Task, task_named

SILENCE = "silence"
BACKGROUND_NAMES = ("background", "_background_", "_background_noise_", "background_noise")
_HISS_DB = -72.0
_STEADY = 1.5  # A window's peak over its mean amplitude.
Array = TypeVar("Array", bound=AnyArray)


class Pooled(NamedTuple, Generic[Array]):
    """One clip's result, or with a first axis those of many."""

    probabilities: Array
    """Uncalibrated."""
    is_silent: Array

    def at(self, index: tuple[slice, int]) -> "Pooled[np.ndarray]":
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
    event_threshold: float = 0.5

    @classmethod
    def untuned(
        cls, task_name: str, classes: Sequence[str], window_s: float, ignores_gain: bool
    ) -> Self:
        names = [name.lower() for name in classes]
        background = next((i for i, name in enumerate(names) if name in BACKGROUND_NAMES), None)
        silence = names.index(SILENCE) if SILENCE in names else background
        return cls(
            task_name, window_s, _HISS_DB if ignores_gain else SILENCE_DB, background, silence
        )

    @property
    def task(self) -> Task:
        return task_named(self.task_name)

    def silent_windows(self, levels: Levels, xp: ModuleType = np) -> AnyArray:
        is_steady = levels.peak < _STEADY * (levels.first_half + levels.second_half) / 2
        return levels.peak < xp.where(
            is_steady, amplitude_of(self.hiss_db), amplitude_of(SILENCE_DB)
        )

    def by_window(self, logits: AnyArray, xp: ModuleType = np) -> AnyArray:
        """Uncalibrated probabilities: the mean over members of (windows, members, classes)."""
        return self.task.activate(logits, xp).mean(axis=1)

    def weights(self, by_window: AnyArray, levels: Levels, xp: ModuleType = np) -> AnyArray:
        """Each window's say in its clip's result. Windows heard as background have little."""
        if self.background is not None:
            foreground = 1.05 - by_window[:, self.background]
            levels = Levels(*(each * foreground for each in levels))
        return salience(levels, self.window_s, xp)

    def pool(self, logits: Array, levels: Levels, xp: ModuleType = np) -> Pooled[Array]:
        by_window = self.by_window(logits, xp)
        pooled = (self.weights(by_window, levels, xp)[:, None] * by_window).sum(axis=0)
        is_silent = xp.where(self.silent_windows(levels, xp), 0.0, 1.0).sum() == 0
        quiet = self.task.in_silence(logits.shape[-1])
        return Pooled(xp.where(is_silent, quiet, pooled), is_silent)

    def calibrate(self, probabilities: Array) -> Array:
        return self.task.temper(probabilities, self.temperature)  # pyright: ignore[reportReturnType]

    def choose(
        self, calibrated: Probabilities, is_silent: np.ndarray, threshold: float | None = None
    ) -> Chosen:
        """The classes that each clip is taken to have."""
        as_silence = np.arange(calibrated.shape[1]) == self.silence
        chosen = self.task.choose(calibrated, threshold or 0.0)
        return np.where(is_silent[:, None], as_silence, chosen)
