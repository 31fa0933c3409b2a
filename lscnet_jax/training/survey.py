"""One pass over the shards before training, for what sampling and normalisation need."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lscnet_jax.features import windows
from lscnet_jax.features.frames import Frames
from lscnet_jax.models.levels import RANGE_DB
from lscnet_jax.models.network import InputStatistics
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.tasks.salience import salience

_EMPTY_DB = -79.0  # Within 1 dB of what the front end gives for nothing at all.
_LOUD_DB = 30.0
_SURVEYED_FRAMES = 64


class Survey(NamedTuple):
    moments: np.ndarray
    """Mean and mean square of each clip's features: (clips, 2, channels)."""
    bandwidths: np.ndarray
    """For each clip, the share of the bands, from the lowest, that its recorder filled."""
    first_window: np.ndarray
    """Where each clip's windows begin in `salience`, and their total number last."""
    salience: np.ndarray
    """A running total of the windows' weights. Each clip's add up to 1."""
    level_db: np.ndarray
    """Of all frames, clip after clip."""

    def statistics(self, clips: np.ndarray) -> InputStatistics:
        """Over `clips`, each of which counts alike."""
        mean, square = self.moments[clips].mean(axis=0)
        deviation = np.sqrt(np.maximum(square - mean**2, 1e-2))
        return InputStatistics(mean, deviation, float(self.bandwidths[clips].max()))


def _bandwidth(frames: Frames) -> float:
    """Up to the highest band that the network would hear in a quarter of the loud frames.

    The first and last frames are left out, since a clip's abrupt ends spill into every band.
    """
    inner = frames.cut(2, -2) if len(frames.level_db) > 4 else frames
    loud = np.flatnonzero(inner.level_db >= inner.level_db.max() - _LOUD_DB)
    cells_db = inner.features[loud[:: len(loud) // _SURVEYED_FRAMES + 1]].max(axis=2)
    is_heard = cells_db > max(cells_db.max() - RANGE_DB, _EMPTY_DB)
    filled = np.flatnonzero(is_heard.mean(axis=0) >= 0.25)
    return (filled[-1] + 1) / cells_db.shape[1] if len(filled) else 0.0


def _moments(features: np.ndarray) -> Float[np.ndarray, "2 channels"]:
    powers = (features, np.square(features))
    return np.stack([each.mean(axis=0, dtype=np.float64).mean(axis=0) for each in powers])


def survey(shards: Shards, window: int) -> Survey:
    """Each host reads its own share of the shards, and all get the whole result."""
    counts = windows.window_count(shards.catalog.frames, window, np.maximum)
    first = np.concatenate([[0], np.cumsum(counts)])
    moments = np.zeros((len(counts), 2, shards.features.frame_shape[1]))
    bandwidths, weights = np.zeros(len(counts)), np.zeros(first[-1])
    all_db, ends = (
        np.zeros(shards.catalog.frames.sum(), np.float32),
        np.cumsum(shards.catalog.frames),
    )
    window_s = window * shards.features.frame_seconds
    with hosts.together():
        for shard in hosts.share(range(len(shards.shards))):
            clips = shards.clips_of(shard)
            for clip, frames in zip(clips, shards.read(clips), strict=True):
                moments[clip], bandwidths[clip] = _moments(frames.features), _bandwidth(frames)
                all_db[ends[clip] - len(frames.level_db) : ends[clip]] = frames.level_db
                level_db = frames.level_db[windows.window_index(len(frames.level_db), window)]
                levels = windows.levels_of(level_db.astype(np.float64))
                weights[first[clip] : first[clip + 1]] = salience(levels, window_s)
    return Survey(
        hosts.total(moments),
        hosts.total(bandwidths),
        first,
        np.cumsum(hosts.total(weights)),
        hosts.total(all_db),
    )
