"""How a clip of any length meets a network with a fixed window.

Functions with an `xp` argument run on NumPy for training and scoring, and on `jax.numpy` with
symbolic lengths for export.
"""

from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

import numpy as np

from lscnet_jax.features.frames import Frames

if TYPE_CHECKING:
    import jax

AnyArray: TypeAlias = "np.ndarray | jax.Array"
Count = TypeVar("Count", int, np.ndarray)
SILENCE_DB = -90.0
"""A window with no louder frame holds digital silence, or dither at most."""


def hop_frames(window: int) -> int:
    return max(window // 2, 1)


def window_count(frames: Count, window: int, maximum: Callable[..., Count] = max) -> Count:
    return (maximum(frames - window, 0) + hop_frames(window) - 1) // hop_frames(window) + 1


def window_index(
    frames: int, window: int, xp: ModuleType = np, maximum: Callable[..., int] = max
) -> np.ndarray:
    """Frame numbers, (windows, window), of half-overlapping windows that cover a clip.

    The last window ends with the clip. A clip shorter than a window is repeated to fill it.
    """
    starts = xp.arange(window_count(frames, window, maximum)) * hop_frames(window)
    starts = xp.minimum(starts, maximum(frames - window, 0))
    return (starts[:, None] + xp.arange(window)[None]) % frames


def cut_windows(pieces: Iterable[Frames], window: int) -> Iterator[Frames]:
    """The windows of `window_index`, from a clip that arrives in pieces."""
    held, done = None, 0
    for piece in pieces:
        if held is not None and len(held.level_db) >= window:
            # Give out the windows that lie on the grid, and keep the last for the next round.
            count = (len(held.level_db) - window) // hop_frames(window) + 1
            index = window_index(len(held.level_db), window)[done:count]
            yield Frames(held.features[index], held.level_db[index])
            held, done = held.cut(hop_frames(window) * (count - 1)), 1
        held = piece if held is None else Frames.join([held, piece])
    if held is not None:
        index = window_index(len(held.level_db), window)[done:]
        yield Frames(held.features[index], held.level_db[index])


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
