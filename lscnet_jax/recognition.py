"""Knowing again the audio that a model was trained on, by its names and by its content."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from lscnet_jax.datasets.copies import find_known
from lscnet_jax.store.bundle import Member
from lscnet_jax.store.catalog import Entry


def trained_on(member: Member, entries: Sequence[Entry]) -> Bool[np.ndarray, " clips"]:
    """Whether the network was trained on each clip, on its recording or on a copy."""
    seen = np.array([not member.seen.isdisjoint(entry.identities) for entry in entries], bool)
    seen[list(find_known([entry.sketch for entry in entries], sorted(member.sketches)))] = True
    return seen
