"""How a clip of any length meets a network with a fixed window.

Functions with an `xp` argument run on NumPy for training and scoring, and on `jax.numpy` with
symbolic lengths for export.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lscnet_jax.features.frames import FLOOR, LEAST_LEVEL_DB, Frames

if TYPE_CHECKING:
    import jax

type AnyArray = np.ndarray | jax.Array
SILENCE_DB = -90.0
"""A window with no louder frame holds digital silence, or dither at most."""


def hop_frames(window: int) -> int:
    return max(window // 2, 1)


def window_count[Count: (int, np.ndarray)](
    frames: Count, window: int, maximum: Callable[..., Count] = max
) -> Count:
    return (maximum(frames - window, 0) + hop_frames(window) - 1) // hop_frames(window) + 1


def window_starts(
    frames: int, window: int, xp: ModuleType = np, maximum: Callable[..., int] = max
) -> np.ndarray:
    """Of half-overlapping windows that cover a clip. The last ends with the clip."""
    starts = xp.arange(window_count(frames, window, maximum)) * hop_frames(window)
    return xp.minimum(starts, maximum(frames - window, 0))


def window_index(
    frames: int, window: int, xp: ModuleType = np, maximum: Callable[..., int] = max
) -> np.ndarray:
    """Frame numbers, (windows, window). A clip shorter than a window is repeated to fill it."""
    return (window_starts(frames, window, xp, maximum)[:, None] + xp.arange(window)[None]) % frames


def with_silence(
    features: AnyArray, level_db: AnyArray, frames: int, xp: ModuleType = np
) -> Frames:
    """With so many silent frames added."""
    return Frames(
        xp.pad(features, ((0, frames), (0, 0), (0, 0)), constant_values=10 * math.log10(FLOOR)),
        xp.pad(level_db, (0, frames), constant_values=LEAST_LEVEL_DB),
    )


class Windows(NamedTuple):
    features: Float[np.ndarray, "windows time frequency channel"]
    level_db: Float[np.ndarray, "windows time"]
    first_frame: Int[np.ndarray, " windows"]


class WindowCutter:
    """The windows of `window_index`, from a clip that arrives in pieces."""

    def __init__(self, window: int, least_frames: int = 0) -> None:
        self._window, self._least_frames, self._held = window, least_frames, list[Frames]()
        self._dropped = self._frames = self._taken = 0

    @property
    def frames_wanted(self) -> int:
        """How many more it takes to complete a window."""
        return self._taken * hop_frames(self._window) + self._window - self._frames

    def add(self, frames: Frames) -> None:
        self._held.append(frames)
        self._frames += len(frames.level_db)

    def take(self, *, last: bool) -> Windows:
        """The new windows that are complete, and at the clip's end the one that ends with it."""
        held, window, hop = Frames.join(self._held), self._window, hop_frames(self._window)
        if last and self._frames < self._least_frames:
            lacking, self._frames = self._least_frames - self._frames, self._least_frames
            held = with_silence(held.features, held.level_db, lacking)
        count = (
            window_count(self._frames, window)
            if last
            else max((self._frames - window) // hop + 1, 0)
        )
        starts = np.minimum(np.arange(self._taken, count) * hop, max(self._frames - window, 0))
        index = (starts[:, None] + np.arange(window)[None]) % self._frames - self._dropped
        unneeded = max(self._frames - window - self._dropped, 0)
        self._held, self._dropped, self._taken = (
            [held.cut(unneeded)],
            self._dropped + unneeded,
            count,
        )
        return Windows(held.features[index], held.level_db[index], starts)


def cut_windows(pieces: Iterable[Frames], window: int, least_frames: int = 0) -> Iterator[Windows]:
    """Of a clip with at least one piece."""
    cutter = WindowCutter(window, least_frames)
    for number, piece in enumerate(pieces):
        if number:
            yield cutter.take(last=False)
        cutter.add(piece)
    yield cutter.take(last=True)


class Levels(NamedTuple):
    """How loud each of a clip's windows is, as amplitudes relative to full scale."""

    peak: AnyArray
    first_half: AnyArray
    second_half: AnyArray
    """Means over the halves, which a window shares with its two neighbours."""
    body: AnyArray
    """The mean of the square roots, squared: a mean that follows duration more than strength."""


def amplitude_of(level_db: float) -> float:
    return 10 ** (level_db / 20)


def levels_of(level_db: AnyArray) -> Levels:
    """From each window's frames, (windows, window)."""
    amplitude, half = 10 ** (level_db / 20), hop_frames(level_db.shape[1])
    first, second = (each.mean(axis=1) for each in (amplitude[:, :half], amplitude[:, -half:]))
    return Levels(amplitude.max(axis=1), first, second, (amplitude**0.5).mean(axis=1) ** 2)
