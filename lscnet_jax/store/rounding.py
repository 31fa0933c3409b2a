"""A table of numbers at four bits each, for a small bundle's embeddings."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

Table = Float[np.ndarray, "rows columns"]
_PLACE_VALUES = np.array([1, 2, 4, 8], np.uint8)[:, None, None]


def round_table(table: Table) -> dict[str, np.ndarray]:
    """Each column in 16 even levels, from its least value to its greatest."""
    least, step = table.min(axis=0), np.ptp(table, axis=0) / np.float32(_PLACE_VALUES.sum())
    levels = np.rint((table - least) / np.where(step > 0, step, 1)).astype(np.uint8)
    return {"least": least, "step": step, "bits": np.packbits(levels & _PLACE_VALUES, axis=-1)}


def restore_table(rounded: Mapping[str, np.ndarray]) -> Table:
    bits = np.unpackbits(rounded["bits"], axis=-1, count=len(rounded["least"]))
    return rounded["least"] + rounded["step"] * (bits * _PLACE_VALUES).sum(axis=0, dtype=np.uint8)
