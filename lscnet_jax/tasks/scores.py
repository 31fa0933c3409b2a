"""The scores that every task gives. A task's own type adds to them."""

from typing import NotRequired, TypedDict

import numpy as np
from jaxtyping import Bool


class ClassScores(TypedDict):
    precision: float
    recall: float
    f1: float
    clips: int
    average_precision: NotRequired[float | None]


class Scores(TypedDict):
    accuracy: float | None
    """The share of clips that got just the right labels. None where there are no clips."""
    clips: int
    per_class: dict[str, ClassScores]


def class_scores(
    chosen: Bool[np.ndarray, "clips classes"], present: Bool[np.ndarray, "clips classes"]
) -> list[ClassScores]:
    counts = (each.sum(axis=0).tolist() for each in (chosen & present, chosen, present))
    return [
        ClassScores(
            precision=hits / max(picks, 1),
            recall=hits / max(clips, 1),
            f1=2 * hits / max(clips + picks, 1),
            clips=clips,
        )
        for hits, picks, clips in zip(*counts, strict=True)
    ]
