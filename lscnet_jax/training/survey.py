"""One pass over the shards before training, for what sampling and normalisation need."""

from typing import NamedTuple

import numpy as np

from lscnet_jax import hosts, windows
from lscnet_jax.store.shards import Shards


class Survey(NamedTuple):
    moments: np.ndarray
    """Mean and mean square of each clip's features: (clips, 2, channels)."""
    first_window: np.ndarray
    """Where each clip's windows begin in `salience`, and their total number last."""
    salience: np.ndarray
    """A running total of the windows' weights. Each clip's add up to 1."""

    def normalisation(self, clips: np.ndarray) -> dict[str, np.ndarray]:
        """Mean and standard deviation by channel over `clips`, each of which counts alike."""
        mean, square = self.moments[clips].mean(axis=0)
        scale = np.sqrt(np.maximum(square - mean**2, 1e-2))
        return {"mean": mean.astype(np.float32), "scale": scale.astype(np.float32)}


def survey(shards: Shards, window: int) -> Survey:
    """Each host reads its own share of the shards, and all get the whole result."""
    frames = shards.catalog.frames
    first = np.concatenate([[0], np.cumsum(windows.window_count(frames, window, np.maximum))])
    moments = np.zeros((len(frames), 2, shards.features.frame_shape[1]))
    weights = np.zeros(first[-1])
    with hosts.together():
        for shard in hosts.share(range(len(shards.shards))):
            clips = shards.clips_of(shard)
            for clip, (features, level_db) in zip(clips, shards.read(clips), strict=True):
                for i, values in enumerate((features, np.square(features))):
                    moments[clip, i] = values.mean(axis=0, dtype=np.float64).mean(axis=0)
                peak_db = level_db[windows.window_index(len(level_db), window)].max(axis=1)
                amplitude = windows.amplitude_of(peak_db.astype(np.float64))
                weights[first[clip] : first[clip + 1]] = windows.salience(amplitude)
    return Survey(hosts.total(moments), first, np.cumsum(hosts.total(weights)))
