"""Several data sets as one."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Sequence

from lscnet_jax.datasets.clips import Clip, Dataset, Origin, in_order, in_time_order
from lscnet_jax.datasets.folds import linked, make_folds
from lscnet_jax.datasets.labels import Meaning, read_labels, together
from lscnet_jax.system.progress import some


def with_unique_ids(clips: Iterable[Clip]) -> list[Clip]:
    """The clips, with a number after each id that came before."""
    unique: dict[str, Clip] = {}
    for clip in clips:
        name, number = clip.id, 1
        while name in unique:
            number += 1
            name = f"{clip.id}#{number}"
        unique[name] = clip if number == 1 else dataclasses.replace(clip, id=name)
    return list(unique.values())


def _with_common_labels(clips: list[Clip], notes: list[str]) -> list[Clip]:
    """Labels read again side by side: `Dog`, `-dog` and `dog,owl` need `dog` to be understood."""
    known = read_labels([n for clip in clips for n in (*clip.labels, *(clip.absent or ()))], notes)

    @functools.cache
    def reread(labels: tuple[str, ...], absent: tuple[str, ...] | None) -> Meaning:
        meaning = together([known[name] for name in labels] or [Meaning()])
        if absent is None:
            return meaning
        lacking = {each for name in absent for each in known[name].labels}
        return Meaning(meaning.labels, in_order(lacking.union(meaning.absent or ())))

    def relabelled(clip: Clip) -> Clip:
        labels, absent = reread(clip.labels, clip.absent)
        if clip.events is None:
            return dataclasses.replace(clip, labels=labels, absent=absent)
        events = (e._replace(label=name) for e in clip.events for name in known[e.label].labels)
        return dataclasses.replace(clip, labels=labels, events=in_time_order(events))

    return [relabelled(clip) for clip in clips]


def _merged(earlier: Clip, later: Clip) -> Clip:
    """Both clips' labels, less those that a negative example or a later review takes back."""
    withdrawn = set(later.absent or ())
    if later.absent is None:
        withdrawn = set(earlier.absent or ())
    labels, absent = together([Meaning(clip.labels, clip.absent) for clip in (earlier, later)])
    labels = tuple(name for name in labels if name not in withdrawn)
    return dataclasses.replace(
        earlier,
        labels=labels,
        absent=absent and tuple(name for name in absent if name not in labels),
        events=earlier.events
        if later.events is None
        else in_time_order((*(earlier.events or ()), *later.events)),
        fold=earlier.fold or later.fold,
        group=earlier.group or later.group,
    )


def _real_paths(clips: list[Clip]) -> dict[str, str]:
    return {path: os.path.realpath(path) for path in {clip.path for clip in clips}}


def _without_repeats(clips: list[Clip], notes: list[str]) -> list[Clip]:
    real_paths = _real_paths(clips)
    merged: dict[tuple[str, float, float | None, bool], Clip] = {}
    annotated = {(real_paths[c.path], c.labels, c.absent) for c in clips if c.events is not None}
    differing = []
    for clip in clips:
        # Tags that repeat what a recording's events say add nothing. Others stay a clip apart.
        path = real_paths[clip.path]
        key = (path, clip.start_s, clip.end_s, (path, clip.labels, clip.absent) in annotated)
        earlier = merged.get(key)
        merged[key] = _merged(earlier, clip) if earlier else clip
        if earlier and earlier.labels != clip.labels:
            differing.append(earlier.id)
    if len(merged) < len(clips):
        notes.append(f"{len(clips) - len(merged):,} clips are listed again, and are counted once.")
    if differing:
        notes.append(f"Their labels differ, and are joined, in: {some(differing, 3)}.")
    return list(merged.values())


def _with_kept_folds(parts: Sequence[Dataset], notes: list[str]) -> list[Clip]:
    """All clips. A split outranks folds, and of folds that differ, the largest part's are kept."""
    folds = [{clip.fold for clip in part.clips} - {None} for part in parts]
    keeps = [part.origin.given_split for part in parts]
    if not any(keeps):
        largest = max(range(len(parts)), key=lambda i: (len(folds[i]) > 1, len(parts[i].clips)))
        is_a_part_a_fold = all(len(own) == 1 for own in folds)
        usable = folds[largest] if len(folds[largest]) > 1 else set()
        keeps = [is_a_part_a_fold or own <= usable for own in folds]
    clips = []
    for part, own, is_kept in zip(parts, folds, keeps, strict=True):
        if own and not is_kept:
            notes.append(
                f"The folds of {part.origin.name} do not match the others', and are not used."
            )
        clips += part.clips if is_kept else [dataclasses.replace(c, fold=None) for c in part.clips]
    return clips


def _with_all_folds(clips: list[Clip], given_split: bool, notes: list[str]) -> list[Clip]:
    """Place the clips without a fold: with their recording or group, or else where they fit."""
    names = in_order(clip.fold for clip in clips if clip.fold)
    folds = [clip.fold for clip in clips]
    if not names or all(folds):
        return clips
    real_paths = _real_paths(clips)
    keys = [
        [f"{kind}:{key}" for kind, key in enumerate((real_paths[c.path], c.group, c.source)) if key]
        for c in clips
    ]
    count = folds.count(None)
    for members in linked(keys):
        given = {folds[i] or "" for i in members} - {""}
        for i in members:  # Of a split's names "test" is first, so test audio is never learned.
            folds[i] = folds[i] or min(given, default=None)
    free = [i for i, fold in enumerate(folds) if fold is None]
    if given_split:
        dealt = ["train"] * len(free)
    else:
        numbers = {name: n for n, name in enumerate(in_order(x for c in clips for x in c.labels))}
        labels = [[numbers[name] for name in clips[i].labels] for i in free]
        made = make_folds(labels, [keys[i] for i in free], len(names)) if free else []
        dealt = [names[int(fold) - 1] for fold in made]
    for i, fold in zip(free, dealt, strict=True):
        folds[i] = fold
    where = "are trained on" if given_split else "are dealt round the given folds"
    notes.append(
        f"{count:,} clips come without a {'split' if given_split else 'fold'}. They {where}, "
        "unless their recording or group already has a place."
    )
    return [dataclasses.replace(c, fold=fold) for c, fold in zip(clips, folds, strict=True)]


def _listed(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, texts)))


def join(parts: Sequence[Dataset]) -> Dataset:
    """The clips of all parts. Where two have the same id, the later part's gets a number."""
    if len(parts) == 1:
        return parts[0]
    origins = [part.origin for part in parts]
    notes = [f"{origin.name}: {note}" for origin in origins for note in origin.notes]
    given_split = any(origin.given_split for origin in origins)
    clips = _with_common_labels(_with_kept_folds(parts, notes), notes)
    clips = _with_all_folds(_without_repeats(clips, notes), given_split, notes)
    origin = Origin(
        " + ".join(dict.fromkeys(origin.name for origin in origins)),
        _listed(origin.licence for origin in origins),
        _listed(origin.credit for origin in origins),
        synthetic=any(origin.synthetic for origin in origins),
        missing_files=[file for origin in origins for file in origin.missing_files],
        notes=list(dict.fromkeys(notes)),
        given_split=given_split,
    )
    return Dataset(origin, with_unique_ids(clips))
