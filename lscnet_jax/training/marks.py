"""What is known to sound in each frame of the data, for training a timed network.

Annotations say it exactly. In an example of one class, the loud frames are that class and the
faint ones are not. Of a clip with several labels, only the clip as a whole is known.
"""

import numpy as np
from jaxtyping import Bool, Int, Int8
from scipy.ndimage import maximum_filter1d

from lscnet_jax.store.catalog import Catalog

_SURE_DB, _FAINT_DB = 12.0, 30.0  # Below an example's loudest frame.
UNSAID = -1


def union(truth: np.ndarray, axis: int) -> np.ndarray:
    """Present if any is, else unsaid if any is, else absent."""
    return np.where(truth.max(axis=axis) > 0, 1, truth.min(axis=axis)).astype(np.int8)


def _by_step(truth: np.ndarray, steps: int) -> np.ndarray:
    """From (crops, frames, ...) to (crops, steps, ...)."""
    firsts = np.arange(steps) * truth.shape[1] // steps
    most, least = (each.reduceat(truth, firsts, axis=1) for each in (np.maximum, np.minimum))
    return np.where(most > 0, 1, least).astype(np.int8)


class Marks:
    """Frames are numbered through all clips. Only those of `clips` are marked."""

    def __init__(
        self,
        catalog: Catalog,
        clips: np.ndarray,
        level_db: np.ndarray,
        frame_s: float,
        background: int | None,
    ) -> None:
        self._catalog, self._frame_s = catalog, frame_s
        self.level_db, self.first_frame = level_db, np.cumsum(catalog.frames) - catalog.frames
        self._is_foreground = np.arange(len(catalog.classes)) != background
        self.is_annotated = np.array([entry.events is not None for entry in catalog.entries])
        self.are_soundscapes = catalog.has_soundscapes
        self._presence = np.full(len(level_db), UNSAID, np.int8)
        """Of a clip's own labels."""
        bytes_a_frame = -(-len(catalog.classes) // 8) * self.is_annotated.any()
        self._annotated = np.zeros((len(level_db), bytes_a_frame), np.uint8)
        """A bit for each class."""
        for clip in clips.tolist():
            entry, own = catalog.entries[clip], self.frames_of(clip)
            for event in entry.events or ():
                frames = self.frames_between(clip, event.start_s, event.end_s)
                self._annotated[frames, event.label // 8] |= 128 >> event.label % 8
            if len(entry.labels) == 1 and not self.are_soundscapes:
                below_db = level_db[own].max() - level_db[own]
                self._presence[own] = np.select(
                    [below_db <= _SURE_DB, below_db > _FAINT_DB], [1, 0], UNSAID
                )

    def frames_of(self, clip: int) -> np.ndarray:
        return self.first_frame[clip] + np.arange(self._catalog.frames[clip])

    def frames_between(self, clip: int, start_s: float, end_s: float) -> np.ndarray:
        last = self._catalog.frames[clip] - 1
        first, final = (min(round(each / self._frame_s), last) for each in (start_s, end_s))
        return self.first_frame[clip] + np.arange(first, final + 1)

    def loud_frames(self, clip: int) -> np.ndarray:
        own = self.frames_of(clip)
        return own[self.level_db[own] >= self.level_db[own].max() - _SURE_DB]

    def calm_frames(self, clip: int, window: int) -> np.ndarray:
        """The half of a clip that has the lowest peaks within a window on either side."""
        own = self.frames_of(clip)
        peaks_db = maximum_filter1d(self.level_db[own], 2 * window)
        return own[peaks_db <= np.median(peaks_db)]

    def frames_without_events(self, clip: int) -> np.ndarray:
        own = self.frames_of(clip)
        return own[~self._annotated[own].any(axis=1)]

    def truth(
        self,
        clips: Int[np.ndarray, " crops"],
        frames: Int[np.ndarray, "crops window"],
        is_heard: Bool[np.ndarray, "crops window"],
        steps: int,
    ) -> Int8[np.ndarray, "crops 1+steps classes"]:
        """Of each crop as a whole, and then of each of its steps."""
        of_clip = (self._catalog.truth(clips) * self._is_foreground[None]).astype(np.int8)[:, None]
        presence = _by_step(self._presence[frames] * is_heard, steps)[..., None]
        by_step = np.where(of_clip > 0, presence, of_clip)
        if self.are_soundscapes:  # Steps could only be told what is absent, which slows learning.
            by_step = np.full_like(by_step, UNSAID)
        whole = np.where(of_clip > 0, 1, of_clip).astype(np.int8)
        if (annotated := self.is_annotated[clips]).any():
            bits = np.unpackbits(
                self._annotated[frames[annotated]], axis=-1, count=of_clip.shape[-1]
            )
            by_step[annotated] = _by_step(bits, steps)
            whole[annotated] = by_step[annotated].max(axis=1, keepdims=True)
        return np.concatenate([whole, by_step], axis=1) * np.reshape(
            is_heard.any(axis=1), (-1, 1, 1)
        )
