"""What the front end produces."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

EXTRACTOR_VERSION = 1  # Raise it whenever the same audio and settings would give other features.
FLOOR = 1e-8
"""Added to power before taking decibels, so that silence is -80 dB."""
LEAST_LEVEL_DB = -140.0


class Frames(NamedTuple):
    features: Float[np.ndarray, "time frequency channel"]
    """The network's input, in dB."""
    level_db: Float[np.ndarray, " time"]
    """Each frame's loudness relative to full scale, before any separation."""

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        return (
            pieces[0] if len(pieces) == 1 else cls(*map(np.concatenate, zip(*pieces, strict=True)))
        )

    def cut(self, start: int, stop: int | None = None) -> Self:
        return type(self)(self.features[start:stop], self.level_db[start:stop])
