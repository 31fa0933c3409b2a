"""A recording's windows as a timeline, and its events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lscnet_jax.features.windows import Levels, hop_frames
from lscnet_jax.tasks.decision import DecisionRule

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
    peak_db: Float[np.ndarray, " windows"]
    events: list[Event]


def window_answers(
    rule: DecisionRule, logits: np.ndarray, levels: Levels, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each window's probabilities, and the classes that it is an event of."""
    probabilities = in_context(np.asarray(rule.calibrate(rule.by_window(logits))), levels)
    is_silent = np.asarray(rule.silent_windows(levels))
    probabilities[is_silent] = rule.task.in_silence(logits.shape[-1])
    is_event = np.arange(logits.shape[-1]) != rule.background
    return probabilities, rule.task.choose(probabilities, threshold) & ~is_silent[
        :, None
    ] & is_event


def events_of(
    active: np.ndarray, probabilities: np.ndarray, edges_s: np.ndarray, classes: Sequence[str]
) -> list[Event]:
    """Runs of windows in which a class is active."""
    labels, windows = np.nonzero(np.diff(active.T, prepend=False, append=False))
    return sorted(
        Event(
            round(float(edges_s[first]), 3),
            round(float(edges_s[stop]), 3),
            classes[int(label)],
            float(probabilities[first:stop, label].max()),
        )
        for label, first, stop in zip(labels[::2], windows[::2], windows[1::2], strict=True)
    )
