"""How like its training clips a sound is to a network, by distance in the embedding."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
from jaxtyping import Float

from lscnet_jax.features.windows import AnyArray

References = Float[np.ndarray, "clips embedding"]
"""The embeddings of some or all of a network's training clips."""
_NEIGHBOURS = 3
_KNOWN_SHARE, _MARGIN = 0.95, 1.1
_LEAST_LIMIT = 0.15  # Or clips that are all but equal would make any other one unknown.
_TRAINED_ON_MARGIN = 1.5  # A network holds its own training clips closer than new ones.


def _directions(x: AnyArray) -> AnyArray:
    return x / ((x * x).sum(axis=-1, keepdims=True) + 1e-12) ** 0.5


def _distance_to_nearest(similarities: AnyArray, xp: ModuleType) -> AnyArray:
    """By maxima, which every export has. Copies of a clip count once."""
    least, total = similarities.min(axis=1, keepdims=True), 0
    for _ in range(_NEIGHBOURS):
        best = similarities.max(axis=1, keepdims=True)
        similarities, total = xp.where(similarities < best, similarities, least), total + best
    return (1 - total / _NEIGHBOURS).sum(axis=1)  # pyright: ignore[reportAttributeAccessIssue]


class Neighbourhood:
    """The training clips of an ensemble's members, seen from their centres."""

    def __init__(self, members: Sequence[References]) -> None:
        self._centres = [each.mean(axis=0, keepdims=True) for each in members]
        self._directions = [_directions(each - each.mean(axis=0)).T for each in members]

    def distances(self, embeddings: AnyArray, xp: ModuleType = np) -> AnyArray:
        """For (sounds, members, embedding): the mean cosine distance to the nearest clips."""
        total = 0
        for member, (centre, known) in enumerate(zip(self._centres, self._directions, strict=True)):
            own = embeddings[:, member : member + 1].sum(axis=1)  # Exports index no single row.
            total += _distance_to_nearest(_directions(own - centre) @ known, xp)
        return xp.maximum(total / len(self._centres), 1e-6)


def limit_for(held_out_distances: np.ndarray) -> float:
    """The distance past which a sound is unknown: few new clips of known classes lie further."""
    usual = np.quantile(held_out_distances, _KNOWN_SHARE, method="higher")
    return max(float(usual) * _MARGIN, _LEAST_LIMIT)


def limit_without_folds(references: References) -> float:
    """From each training clip's distance to the others."""
    directions = _directions(references - references.mean(axis=0))
    similarities = np.array(directions @ directions.T)
    np.fill_diagonal(similarities, similarities.min(axis=1))
    return limit_for(_TRAINED_ON_MARGIN * np.asarray(_distance_to_nearest(similarities, np)))


def familiarity_at(distance: AnyArray, limit: float) -> AnyArray:
    """From 1 down to 0, and a half at the limit."""
    return 1 / (1 + (distance / limit) ** 3)
