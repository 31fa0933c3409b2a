"""Which task a data set poses, and its clips as that task needs them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator

from lscnet_jax.datasets.clips import (
    BACKGROUND_NAMES,
    Annotation,
    Clip,
    Dataset,
    in_order,
    is_background,
    segment_id,
)
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

_AROUND_POINT_S = 0.25


def background_label(dataset: Dataset) -> str:
    """The data's own name for "none of the classes", or else ours."""
    return next(filter(is_background, dataset.classes), BACKGROUND_NAMES[0])


def _has_one_label(clip: Clip) -> bool:
    return len(clip.labels) == 1 and clip.absent is None


def _span(event: Annotation) -> tuple[float, float]:
    if event.end_s > event.start_s:
        return event.start_s, event.end_s
    return max(event.start_s - _AROUND_POINT_S, 0.0), event.end_s + _AROUND_POINT_S


def _labels_by_span(
    events: tuple[Annotation, ...], task: str
) -> dict[tuple[float, float], set[str]]:
    """Beyond `single`, a span also has the classes that share half of it or of their own."""
    labels = defaultdict(set)
    sounding: list[tuple[float, float, str]] = []
    for start_s, end_s, label in sorted((*_span(event), event.label) for event in events):
        labels[start_s, end_s].add(label)
        sounding = [other for other in sounding if other[1] > start_s and task != "single"]
        for other_start_s, other_end_s, other in sounding:
            shorter_s = min(end_s - start_s, other_end_s - other_start_s)
            if min(end_s, other_end_s) - start_s >= shorter_s / 2:
                labels[start_s, end_s].add(other)
                labels[other_start_s, other_end_s].add(label)
        sounding.append((start_s, end_s, label))
    return labels


def _segments(clip: Clip, task: str, background: str) -> Iterator[Clip]:
    """An annotated recording as a clip an event, or as background if it has none."""
    if clip.events is None:
        yield clip
        return
    if not clip.events:
        yield dataclasses.replace(clip, labels=(background,), events=None)
    for (start_s, end_s), labels in _labels_by_span(clip.events, task).items():
        name = segment_id(clip.id, start_s, end_s)
        span = dataclasses.replace(clip, id=name, start_s=start_s, end_s=end_s, events=None)
        if task == "single" and len(labels) > 1:
            yield from (dataclasses.replace(span, id=f"{name}#{n}", labels=(n,)) for n in labels)
        else:
            yield dataclasses.replace(span, labels=in_order(labels))


def _without_background(clip: Clip) -> Clip:
    if not any(map(is_background, (*clip.labels, *(clip.absent or ())))):
        return clip
    return dataclasses.replace(
        clip,
        labels=tuple(name for name in clip.labels if not is_background(name)),
        absent=clip.absent and tuple(name for name in clip.absent if not is_background(name)),
        events=clip.events and tuple(e for e in clip.events if not is_background(e.label)),
    )


def with_task(dataset: Dataset, task: str | None) -> Dataset:
    """The data set for `task`, or if that is None, for the task that its clips show."""
    clips, name = dataset.clips, dataset.origin.name
    has_events = any(clip.events is not None for clip in clips)
    if task is None:
        task = "events" if has_events else "single" if all(map(_has_one_label, clips)) else "multi"
    if task == "events" and not has_events:
        raise DataError(
            f"{name} has only labelled clips, and no events. Give recordings in which every sound "
            "has a start and an end."
        )
    if task != "events" and has_events:
        background = background_label(dataset)
        clips = [segment for clip in clips for segment in _segments(clip, task, background)]
    if task != "single":
        return Dataset(dataset.origin, [_without_background(clip) for clip in clips], task)
    if others := [clip.id for clip in clips if len(clip.labels) != 1]:
        raise DataError(
            f"--task single needs one label a clip, but in {name} these have several labels or "
            f"none: {some(others, 3)}. Leave --task out."
        )
    return Dataset(
        dataset.origin,
        [c if c.absent is None else dataclasses.replace(c, absent=None) for c in clips],
    )
