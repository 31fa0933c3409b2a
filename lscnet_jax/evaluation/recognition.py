"""Knowing again the audio that a model was trained on, by its names and by its content."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from lscnet_jax.datasets.copies import find_known
from lscnet_jax.store.bundle import History
from lscnet_jax.store.catalog import Entry


def trained_on(history: History, entries: Sequence[Entry]) -> Bool[np.ndarray, " clips"]:
    """Whether the network was trained on each clip, on its recording or on a copy."""
    names = set(history.trained_on)
    seen = np.array([not names.isdisjoint(entry.identities) for entry in entries], bool)
    seen[list(find_known([entry.sketch for entry in entries], history.sketches))] = True
    return seen
