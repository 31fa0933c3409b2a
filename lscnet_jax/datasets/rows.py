"""The rows of any table, and their two readings: a clip each, or events in recordings."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lscnet_jax.audio.decoded import check_segment
from lscnet_jax.datasets.clips import (
    Annotation,
    Clip,
    in_order,
    in_time_order,
    segment_id,
)
from lscnet_jax.datasets.labels import Meaning, as_text, read_labels, together
from lscnet_jax.datasets.lengths import length_s
from lscnet_jax.datasets.sheet import Column, Sheet
from lscnet_jax.datasets.times import ends_too_soon, numbers_in
from lscnet_jax.errors import AudioError, DataError
from lscnet_jax.system.progress import some

UNNAMED = "event"
"""The class of all events in a file that gives times and no labels."""
_BAND_HEADINGS = (
    re.compile(r"((low|min)(freq|frequency|f)|(freq|frequency|f)(low|min))(hz)?|lowhz"),
    re.compile(r"((high|max)(freq|frequency|f)|(freq|frequency|f)(high|max))(hz)?|highhz"),
)
Band = tuple[float | None, float | None]


class Row(NamedTuple):
    line: int
    path: str
    written: tuple[str, ...] = ()
    """Its labels as the file has them."""
    start_s: float = 0.0
    end_s: float | None = None
    band_hz: Band = (None, None)
    fold: str | None = None
    group: str | None = None
    file: str = ""
    """The annotation file, where rows come from several."""

    @property
    def where(self) -> str:
        return f"{self.file}, line {self.line}" if self.file else f"line {self.line}"

    @property
    def is_timed(self) -> bool:
        return bool(self.start_s) or self.end_s is not None


def band_columns(sheet: Sheet) -> list[Column | None]:
    return [next((c for c in sheet.columns if h.fullmatch(c.key)), None) for h in _BAND_HEADINGS]


def read_bands(sheet: Sheet) -> list[Band]:
    """Each row's lowest and highest frequency in Hz. Audacity's -1, for no limit, gives None."""
    low, high = band_columns(sheet)
    if low is None or high is None:
        return [(None, None)] * len(sheet.lines)
    return list(zip(numbers_in(low), numbers_in(high), strict=True))


def meanings_of(
    rows: Sequence[Row], notes: list[str], *, lists_expected: bool = False
) -> list[Meaning]:
    written = (label for row in rows for label in row.written)
    known = read_labels(written, notes, lists_expected=lists_expected)
    joined = {
        labels: together([known[label] for label in labels] or [Meaning()])
        for labels in {row.written for row in rows}
    }
    return [joined[row.written] for row in rows]


def name_below(folder: str, path: str) -> str:
    return as_text(path.removeprefix(folder + os.sep))


def _check_same_place(name: str, first: Row, row: Row) -> None:
    if (first.fold, first.group) != (row.fold, row.group):
        raise DataError(f"{row.where} gives {name} another fold, split or group than {first.where}")


def as_segments(
    rows: Sequence[Row], meanings: Sequence[Meaning], folder: str, notes: list[str]
) -> list[Clip]:
    """A clip for each span, with all that its rows say."""
    spans: dict[str, list[tuple[Row, Meaning]]] = {}
    for row, meaning in zip(rows, meanings, strict=True):
        if row.end_s == row.start_s:
            raise DataError(f"{row.where}: {ends_too_soon(row.start_s, row.start_s)}")
        name = segment_id(name_below(folder, row.path), row.start_s, row.end_s)
        spans.setdefault(name, []).append((row, meaning))
    clips, repeats = [], 0
    for name, own in spans.items():
        first, meaning = own[0]
        if len(own) > 1:
            for row, _ in own:
                _check_same_place(name, first, row)
            different = {each for _, each in own}
            meaning, repeats = together(different), repeats + len(own) - len(different)
        for row, each in own:
            if each.absent and (both := set(each.absent) & set(meaning.labels)):
                raise DataError(f"{row.where}: {name} both has and lacks {min(both)!r}")
        span = (first.start_s, first.end_s)
        labels, absent = meaning
        clips.append(Clip(name, first.path, labels, first.fold, first.group, None, *span, absent))
    if repeats:
        notes.append(f"{repeats} repeated rows are counted once.")
    return clips


def _end_in_file(row: Row, name: str, file_s: float | None) -> float:
    if file_s is None:
        if row.end_s is None:
            raise DataError(f"{row.where} lasts to the end of {name}, which cannot be read")
        return row.end_s
    try:
        check_segment(row.start_s, row.end_s, file_s)
    except AudioError:
        raise DataError(
            f"{row.where}: the event from {row.start_s:g} to {row.end_s or file_s:g} s lies past "
            f"the end of {name}, {file_s:.2f} s"
        ) from None
    return file_s if row.end_s is None else min(row.end_s, file_s)


def _recording(name: str, own: list[tuple[Row, Meaning]]) -> Clip:
    first = own[0][0]
    for row, _ in own:
        _check_same_place(name, first, row)
    labels = in_order(label for _, meaning in own for label in meaning.labels)
    events = None  # Labels without any times say what is there, and not when.
    if not labels or any(row.is_timed for row, _ in own):
        file_s = length_s(first.path) if labels else None
        events = in_time_order(
            Annotation(row.start_s, _end_in_file(row, name, file_s), label, *row.band_hz)
            for row, meaning in own
            for label in meaning.labels
        )
    return Clip(name, first.path, labels, first.fold, first.group, events=events)


def as_recordings(
    rows: Sequence[Row], meanings: Sequence[Meaning], folder: str, notes: list[str]
) -> list[Clip]:
    """A clip for each file, with its rows as events."""
    files, unlabelled = defaultdict(list), []
    for row, meaning in zip(rows, meanings, strict=True):
        files[row.path].append((row, meaning))
        if row.is_timed and not meaning.labels:
            unlabelled.append(row.where)
    if unlabelled:
        notes.append(f"These have times and no class, so are background: {some(unlabelled, 5)}.")
    if points := [row.where for row in rows if row.start_s == row.end_s]:
        notes.append(f"These events are points, with no length: {some(points, 5)}.")
    return [_recording(name_below(folder, path), own) for path, own in files.items()]
