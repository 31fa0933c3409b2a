"""What a model makes of a clip's windows, before anything is decided."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from lscnet_jax.features.windows import Levels


class WindowScores(NamedTuple):
    """Some or all of one clip's windows, in order."""

    logits: Float[np.ndarray, "windows members classes"]
    steps: Float[np.ndarray, "windows members steps classes"]
    """Logits of equal parts of the window. Only a timed network has more than one."""
    embeddings: Float[np.ndarray, "windows members embedding"]
    """With no columns, unless they were asked for."""
    first_frame: Int[np.ndarray, " windows"]
    levels: Levels

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        *arrays, levels = zip(*parts, strict=True)
        logits, steps, embeddings, first_frame = map(np.concatenate, arrays)
        return cls(logits, steps, embeddings, first_frame, Levels(*np.concatenate(levels, axis=1)))

    def cut(self, rows: slice) -> Self:
        logits, steps, embeddings, first_frame = (each[rows] for each in self[:4])
        levels = Levels(*(each[rows] for each in self.levels))
        return type(self)(logits, steps, embeddings, first_frame, levels)
