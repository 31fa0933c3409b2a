"""What a label means. Training, scoring, reports and exports all ask the task."""

import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Float, Int8

from lscnet_jax.errors import StoreError
from lscnet_jax.features.windows import AnyArray
from lscnet_jax.tasks.scores import Scores

Truth = Int8[np.ndarray, "clips classes"]
"""1 where a class is present, 0 where it is absent, and -1 where nobody has said."""
Chosen = Bool[np.ndarray, "clips classes"]
Probabilities = Float[np.ndarray, "clips classes"]
Thresholds = tuple[float, ...] | None
"""By class."""


class Task(Protocol):
    """A task is a module of this package with these names. `xp` is NumPy or `jax.numpy`."""

    IS_EXCLUSIVE: bool
    """Whether the classes compete, so that a clip has one."""
    IS_TIMED: bool
    """Whether its networks score each step of a window, and train on sounds laid over others."""
    TITLES: Mapping[str, str]
    """The scores to show first, by key. Studies compare variants on the first."""

    def targets(self, truth: AnyArray, shares: AnyArray) -> AnyArray:
        """(batch, classes), for mixtures of crops with `truth` (batch, crop, classes)."""
        ...

    def loss(self, logits: AnyArray, targets: AnyArray, smoothing: float) -> AnyArray:
        """For each example."""
        ...

    def training_hits(self, logits: AnyArray, targets: AnyArray) -> AnyArray:
        """For each example, from 0 to 1, for the curves."""
        ...

    def activate(self, logits: AnyArray, xp: ModuleType) -> AnyArray: ...

    def in_timeline(self, logits: AnyArray, xp: ModuleType) -> AnyArray:
        """The activation of a window's steps."""
        ...

    def pool(self, by_window: AnyArray, weights: AnyArray) -> AnyArray:
        """A clip's probabilities from its windows', whose salience is `weights`."""
        ...

    def temper(self, probabilities: AnyArray, temperature: float) -> AnyArray: ...

    def fit_temperature(self, probabilities: Probabilities, truth: Truth) -> float: ...

    def fit_thresholds(self, probabilities: Probabilities, truth: Truth) -> Thresholds: ...

    def in_silence(self, classes: int) -> float:
        """Every class's probability where there is no sound."""
        ...

    def choose(self, probabilities: Probabilities, threshold: float | np.ndarray | None) -> Chosen:
        """The classes that are taken to be there. `threshold` may be by class, or left out."""
        ...

    def score(
        self, probabilities: Probabilities, chosen: Chosen, truth: Truth, classes: Sequence[str]
    ) -> Scores: ...


def task_named(name: str) -> Task:
    name = "multi" if name == "events" else name  # They differ only in what the data says.
    try:
        return importlib.import_module(f"{__package__}.{name}")  # pyright: ignore[reportReturnType]
    except ModuleNotFoundError:
        raise StoreError(f"This release has no task {name!r}. Upgrade lscnet-jax.") from None
