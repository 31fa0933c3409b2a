"""The site's own sound, as clips of no class."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from lscnet_jax.audio.finding import find_audio
from lscnet_jax.datasets.clips import Clip, Dataset, in_order, segment_id
from lscnet_jax.datasets.joining import with_unique_ids
from lscnet_jax.datasets.labels import as_text
from lscnet_jax.datasets.lengths import length_s
from lscnet_jax.datasets.tasks import background_label
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

_LONGEST_S, _PIECE_S = 60, 30


def _files(given: str) -> Iterator[tuple[str, str]]:
    """Each file's real path, and its name in ids."""
    path = Path(given).expanduser()
    if path.is_file():
        yield os.path.realpath(path), as_text(path.name)
        return
    files = find_audio(path) if path.is_dir() else []
    if not files:
        raise DataError(as_text(f"--background {given} is no audio file, nor a folder with any."))
    yield from ((os.path.realpath(path / file), as_text(file)) for file in files)


def _spans(path: str) -> list[tuple[float, float | None]]:
    file_s = length_s(path) or 0.0
    count = round(file_s / _PIECE_S) if file_s > _LONGEST_S else 1
    cuts_s = [round(number * file_s / count, 3) for number in range(count)]
    return list(zip(cuts_s, [*cuts_s[1:], file_s if count > 1 else None], strict=True))


def with_background(dataset: Dataset, background: Sequence[str]) -> Dataset:
    """Add the files and folders of `background`, but not those that the data already uses."""
    if not background:
        return dataset
    origin = dataset.origin
    given = [background] if isinstance(background, str) else background
    files = dict(file for each in given for file in _files(each))
    used = {os.path.realpath(path) for path in {clip.path for clip in dataset.clips}}
    known = [files.pop(path) for path in sorted(used & set(files))]

    labels = (background_label(dataset),) if dataset.task == "single" else ()
    folds = in_order(clip.fold for clip in dataset.clips if clip.fold)
    turns = itertools.cycle(["train"] if origin.given_split else folds or [None])
    clips = [
        Clip(segment_id(f"background/{files[path]}", *span), path, labels, fold, None, None, *span)
        for path, fold in zip(sorted(files), turns, strict=False)
        for span in _spans(path)
    ]
    where = ", for training only" if origin.given_split else ", each file in one fold"
    notes = [f"The background adds {len(clips):,} clips{where}."]
    if known:
        notes.append(f"These are in the data, so are not taken as background: {some(known, 5)}.")
    origin = dataclasses.replace(origin, notes=[*origin.notes, *notes])
    if clips and origin.official_clips:  # Scores no longer compare with published ones.
        origin = dataclasses.replace(origin, name=f"{origin.name} + background", official_clips={})
    return Dataset(origin, with_unique_ids([*dataset.clips, *clips]), dataset.task)
