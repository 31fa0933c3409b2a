"""Running a model over annotated or reviewed audio, to score its events or tune its thresholds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lscnet_jax.audio.recording import Recording, file_identity
from lscnet_jax.datasets.clips import Clip, Dataset
from lscnet_jax.datasets.lengths import length_s
from lscnet_jax.errors import AudioError
from lscnet_jax.evaluation.detections import Heard
from lscnet_jax.inference.classifier import Classifier
from lscnet_jax.inference.listening import Named
from lscnet_jax.inference.other_data import match_classes
from lscnet_jax.store.bundle import History
from lscnet_jax.tasks.cells import Cells
from lscnet_jax.tasks.task import Probabilities, Truth


@dataclass
class Hearing:
    """Classes are the model's."""

    recordings: list[Heard] = field(default_factory=list)
    spans: list[tuple[Probabilities, Truth]] = field(default_factory=list)
    """A row for each clip that has labels, and no events."""
    unknown_classes: Counter[str] = field(default_factory=Counter)
    errors: dict[str, str] = field(default_factory=dict)


def was_heard(history: History, clips: Sequence[Clip]) -> list[bool]:
    """Whether each clip's file served to train or tune a network."""
    known = set(history.trained_on)
    return [length_s(clip.path) is not None and file_identity(clip.path) in known for clip in clips]


def _with_context(clip: Clip, window_s: float) -> tuple[float, float | None]:
    """A span was reviewed as part of a timeline, so it is heard with what lay around it."""
    if clip.events is not None or clip.end_s is None:
        return clip.start_s, clip.end_s
    return max(clip.start_s - window_s, 0), min(
        clip.end_s + window_s, length_s(clip.path) or clip.end_s
    )


def _span_row(
    clip: Clip, cells: Cells, from_s: float, numbers: dict[str, int]
) -> tuple[Probabilities, Truth]:
    is_inside = (from_s + cells.end_s > clip.start_s) & (
        from_s + cells.start_s < (clip.end_s or np.inf)
    )
    truth = np.full((1, cells.probabilities.shape[1]), 0 if clip.absent is None else -1, np.int8)
    for names, value in ((clip.absent or (), 0), (clip.labels, 1)):
        truth[0, [numbers[name] for name in names if name in numbers]] = value
    return cells.scores[is_inside].max(axis=0, keepdims=True, initial=-1), truth


def hear(classifier: Classifier, dataset: Dataset, clips: Sequence[Clip]) -> Hearing:
    ours, hearing = classifier.classes, Hearing()
    matched = (
        match_classes(dataset.origin.name, dataset.classes, ours).tolist()
        if dataset.classes
        else []
    )
    numbers = {
        name: number for name, number in zip(dataset.classes, matched, strict=True) if number >= 0
    }
    spans = [_with_context(clip, classifier.model.rule.window_s) for clip in clips]
    named = [
        Named(clip.path, Recording.from_file(clip.path, *span))
        for clip, span in zip(clips, spans, strict=True)
    ]
    for clip, span, cells in zip(clips, spans, classifier.cells(named), strict=True):
        names = clip.labels if clip.events is None else [event.label for event in clip.events]
        hearing.unknown_classes.update(name for name in names if name not in numbers)
        if isinstance(cells, AudioError):
            hearing.errors[clip.id] = str(cells)
        elif clip.events is None:
            hearing.spans.append(_span_row(clip, cells, span[0], numbers))
        else:
            known = (event for event in clip.events if event.label in numbers)
            hearing.recordings.append(
                Heard(cells, [e._replace(label=ours[numbers[e.label]]) for e in known])
            )
    return hearing
