"""Folds for a data set that is one annotated recording."""

import dataclasses
import itertools
from collections.abc import Sequence

from lscnet_jax.datasets.clips import Annotation, Clip, Dataset, in_order, segment_id
from lscnet_jax.datasets.folds import FOLDS
from lscnet_jax.datasets.lengths import length_s


def _cuts_s(events: Sequence[Annotation], file_s: float) -> list[float]:
    """Near each fifth of the recording, the middle of the widest gap between events."""
    reached_s = itertools.accumulate((event.end_s for event in events), max, initial=0.0)
    gaps = list(zip(reached_s, [*(event.start_s for event in events), file_s], strict=True))
    stretch_s, cuts_s = file_s / FOLDS, []
    for number in range(1, FOLDS):
        aim_s, leeway_s = number * stretch_s, 0.4 * stretch_s
        near = [(max(a, aim_s - leeway_s), min(b, aim_s + leeway_s)) for a, b in gaps]
        from_s, to_s = max(near, key=lambda gap: gap[1] - gap[0])
        cut_s = (from_s + to_s) / 2 if to_s >= from_s else aim_s
        cuts_s.append(round(cut_s, 6))
    return cuts_s


def _stretch(clip: Clip, fold: int, start_s: float, end_s: float) -> Clip:
    def is_within(event: Annotation) -> bool:
        return event.start_s < end_s and (event.end_s > start_s or event.start_s == start_s)

    def own(time_s: float) -> float:
        return round(min(max(time_s, start_s), end_s) - start_s, 9)

    events = tuple(
        event._replace(start_s=own(event.start_s), end_s=own(event.end_s))
        for event in filter(is_within, clip.events or ())
    )
    return dataclasses.replace(
        clip,
        id=segment_id(clip.id, start_s, end_s),
        labels=in_order(event.label for event in events),
        fold=str(fold),
        start_s=start_s,
        end_s=end_s,
        events=events,
    )


def in_stretches(dataset: Dataset) -> Dataset:
    """The only recording with any labels as stretches, a fold each. Other data is unchanged."""
    labelled = [clip for clip in dataset.clips if clip.labels]
    if len(labelled) != 1 or len({clip.fold for clip in dataset.clips}) > 1:
        return dataset
    clip = labelled[0]
    if clip.events is None or not (file_s := length_s(clip.path)):
        return dataset
    edges_s = [0.0, *_cuts_s(clip.events, file_s), file_s]
    clips = [
        _stretch(clip, fold, *span) for fold, span in enumerate(itertools.pairwise(edges_s), 1)
    ]
    empty = [other for other in dataset.clips if not other.labels]
    turns = {path: turn for turn, path in enumerate(sorted({other.path for other in empty}))}
    clips += [dataclasses.replace(c, fold=str(turns[c.path] % FOLDS + 1)) for c in empty]
    note = (
        f"The only annotated recording is cut into {FOLDS} stretches, which are the folds. They "
        "share a place, a day and a microphone, so the score is too high for any other recording."
    )
    origin = dataclasses.replace(dataset.origin, notes=[*dataset.origin.notes, note])
    return Dataset(origin, clips, dataset.task)
