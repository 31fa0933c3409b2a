"""A recording's windows as a timeline, and its events."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lscnet_jax.windows import Levels, background_index, hop_frames

_LOPSIDED, _MORE = 3.0, 1.25


class Event(NamedTuple):
    start_s: float
    end_s: float
    label: str
    probability: float
    """The highest among the event's windows."""


def window_edges_s(count: int, window: int, frame_seconds: float, seconds: float) -> np.ndarray:
    """Times that give each of the overlapping windows the stretch nearest to its centre."""
    starts = np.arange(count) * hop_frames(window) * frame_seconds
    centres = np.minimum(starts, max(seconds - (window - 1) * frame_seconds, 0))
    centres += (window - 1) / 2 * frame_seconds
    return np.concatenate([[0], (centres[1:] + centres[:-1]) / 2, [seconds]])


def in_context(probabilities: np.ndarray, levels: Levels) -> np.ndarray:
    """Each window's probabilities for a timeline.

    A window that catches only the start or the end of a sound mistakes it for a brief one. It
    takes the answer of the neighbour that holds the same part and more.
    """
    first, second = levels.first_half, levels.second_half
    whole, source = first + second, np.arange(len(first))
    starts = (second > _LOPSIDED * first)[:-1] & (whole[1:] > _MORE * whole[:-1])
    ends = (first > _LOPSIDED * second)[1:] & (whole[:-1] > _MORE * whole[1:])
    source[:-1] += starts
    source[1:] -= ends
    return probabilities[source]


@dataclass(frozen=True)
class Timeline:
    path: str | None
    classes: list[str]
    threshold: float
    edges_s: Float[np.ndarray, " windows+1"]
    probabilities: Float[np.ndarray, "windows classes"]
    """Equal for all classes in a silent window."""
    peak_db: Float[np.ndarray, " windows"]

    @cached_property
    def events(self) -> list[Event]:
        """Runs of windows with one class at or above the threshold. Background is no event."""
        best, confidence = self.probabilities.argmax(axis=1), self.probabilities.max(axis=1)
        heard = (confidence >= self.threshold) & (confidence > self.probabilities.min(axis=1))
        best = np.where(heard & (best != background_index(self.classes)), best, -1)
        cuts = [0, *(np.flatnonzero(np.diff(best)) + 1), len(best)]
        return [
            Event(
                round(float(self.edges_s[first]), 3),
                round(float(self.edges_s[stop]), 3),
                self.classes[best[first]],
                float(confidence[first:stop].max()),
            )
            for first, stop in itertools.pairwise(cuts)
            if best[first] >= 0
        ]
