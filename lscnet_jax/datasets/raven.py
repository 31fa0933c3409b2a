"""Raven selection tables, as rows timed from the start of each file."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lscnet_jax.audio.finding import find_audio
from lscnet_jax.datasets.columns import Roles, choose, mapped_roles
from lscnet_jax.datasets.lengths import length_s
from lscnet_jax.datasets.locating import Namesakes, locate
from lscnet_jax.datasets.rows import UNNAMED, Row, band_columns, read_bands
from lscnet_jax.datasets.sheet import FILE_NAME, Column, Sheet
from lscnet_jax.datasets.times import read_spans
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

_SLACK_S = 0.01
_LABEL_HEADING = re.compile(r"(call|sound|song|signal)?type|call|sound|spp?|taxon|code|name|id")
_RAVEN_HEADING = re.compile(r"selection|view|channel|(begin|end).*")
_REMARK_HEADING = re.compile(r"(note|comment|remark|annotator|observer|quality|rating)s?")


def _choose_label(roles: Roles) -> None:
    """Raven has no label column of its own: people add one, and head it as they like."""
    usual = roles.candidates("label")
    choose(roles, "label", usual or [c for c in roles.spare if _LABEL_HEADING.fullmatch(c.key)])
    texts = [
        column
        for column in roles.spare
        if not _RAVEN_HEADING.fullmatch(column.key)
        and any(re.match(r"(?!NaN|Infinity)[^\W\d]", value) for value in column.values)
        and not all(map(FILE_NAME.fullmatch, column.values))
    ]
    if "label" in roles.used or not texts:
        return
    if len(texts) > 1 or _REMARK_HEADING.fullmatch(texts[0].key):
        raise DataError(
            f"the labels may be in {some([repr(c.heading) for c in texts])}. Say which with "
            f"--columns 'label={texts[0].heading}', or ignore them to make all selections one class"
        )
    roles.take("label", texts[0])


def _one_view(sheet: Sheet, rows: Sequence[Row]) -> list[int]:
    """The place of one row for each selection. A waveform's row knows nothing of frequency."""
    numbers, views = sheet.find("selection"), sheet.find("view")

    def worth(place: int) -> tuple[bool, bool]:
        is_waveform = views is not None and views.cells[place].lower().startswith("waveform")
        return bool(rows[place].written), not is_waveform

    # Tables that were pasted together repeat their numbers, so the times are compared too.
    selections: dict[tuple[str, str, float, float | None], list[int]] = {}
    for place, row in enumerate(rows):
        key = (numbers.cells[place] if numbers else "", row.path, row.start_s, row.end_s)
        selections.setdefault(key, []).append(place)
    return sorted(
        place
        for places in selections.values()
        for place in {
            rows[p].written: p
            for p in sorted(places, key=worth)
            if rows[p].written or not any(rows[other].written for other in places)
        }.values()
    )


def _origins_without_offsets(rows: Sequence[Row], lengths_s: Mapping[str, float]) -> list[float]:
    """When each row's file begins, where the times either run on through the files or do not."""
    files = list(dict.fromkeys(row.path for row in sorted(rows, key=lambda row: row.start_s)))
    if len(files) < 2:
        return [0.0] * len(rows)
    starts_s = dict(
        zip(files, itertools.accumulate([0.0, *map(lengths_s.__getitem__, files)]), strict=False)
    )

    def fit(origins_s: list[float]) -> bool:
        pairs = zip(rows, origins_s, strict=True)
        return all(-_SLACK_S <= row.start_s - at_s < lengths_s[row.path] for row, at_s in pairs)

    running, separate = [starts_s[row.path] for row in rows], [0.0] * len(rows)
    if fit(separate) and not fit(running):
        return separate
    # A file without selections is not in the table, and would move all that follow it.
    folders = {Path(file).parent for file in files}
    if (
        fit(running)
        and not fit(separate)
        and sum(len(find_audio(f)) for f in folders) == len(files)
    ):
        return running
    raise DataError(
        "its selections lie in several files, and their lengths do not show where each begins. In "
        "Raven, add the measurement 'File Offset (s)' and save the table again"
    )


def _in_own_files(
    rows: Sequence[Row], offsets_s: Sequence[float] | None, end_files: Sequence[str] | None
) -> list[Row]:
    """The rows timed from their files' starts, with a second row for what runs into the next."""
    lengths_s = {path: length_s(path) or 0.0 for path in {row.path for row in rows}}
    if offsets_s is None:
        origins_s = _origins_without_offsets(rows, lengths_s)
    else:
        origins_s = [row.start_s - at_s for row, at_s in zip(rows, offsets_s, strict=True)]
    beginning = {
        round(at_s / _SLACK_S): row.path for row, at_s in zip(rows, origins_s, strict=True)
    }

    moved = []
    for place, (row, origin_s) in enumerate(zip(rows, origins_s, strict=True)):
        start_s = max(round(row.start_s - origin_s, 9), 0.0) if origin_s else row.start_s
        end_s = round((row.end_s or 0.0) - origin_s, 9) if origin_s else row.end_s or 0.0
        file_s = lengths_s[row.path]
        tick = round((origin_s + file_s) / _SLACK_S)
        nearby = (beginning[t] for t in (tick, tick - 1, tick + 1) if t in beginning)
        following = end_files[place] if end_files else next(nearby, row.path)
        if following != row.path and start_s < file_s < end_s - _SLACK_S:
            moved.append(row._replace(start_s=start_s, end_s=file_s))
            moved.append(row._replace(path=following, start_s=0.0, end_s=round(end_s - file_s, 9)))
        else:
            moved.append(row._replace(start_s=start_s, end_s=end_s))
    return moved


def _require_filled(sheet: Sheet, *columns: Column | None) -> None:
    for column in columns:
        if column and "" in column.cells:
            raise DataError(f"line {sheet.lines[column.cells.index('')]} has no {column.heading!r}")


def read_selections(
    path: Path, sheet: Sheet, mapped: Mapping[str, str], audio: Namesakes, notes: list[str]
) -> list[Row]:
    if not sheet.lines:
        return [Row(1, audio.recording_of(path))]
    roles = mapped_roles(sheet, mapped)
    own_headings = {
        "path": ("beginpath", "beginfile"),
        "start": ("begintimes",),
        "end": ("endtimes",),
    }
    for role, keys in own_headings.items():
        if role not in roles.used and (column := sheet.find(*keys)):
            roles.take(role, column)
    choose(roles, "path", roles.candidates("path"))
    _choose_label(roles)
    files, labels, start, end = map(roles.used.get, ("path", "label", "start", "end"))
    duration, offsets = None if end else sheet.find("deltatimes"), sheet.find("fileoffsets")
    if start is None or not (end or duration):
        raise DataError(f"line {sheet.lines[0]} lacks 'Begin Time (s)' or 'End Time (s)'")
    _require_filled(sheet, files, start, end, duration, offsets)
    notes.append(roles.describe(sheet, offsets, *band_columns(sheet)))

    count, end_files = len(sheet.lines), None
    if files is None:
        paths = [audio.recording_of(path)] * count
    else:
        paths = locate(audio.folder, files.texts, sheet.lines, notes, path.parent)
        if (last := sheet.find("endpath", "endfile")) and "" not in last.cells:
            end_files = locate(audio.folder, last.texts, sheet.lines, [], path.parent)
    texts = labels.texts if labels else [UNNAMED] * count
    spans = read_spans(sheet, start, end, duration)
    cells = zip(sheet.lines, paths, texts, spans, read_bands(sheet), strict=True)
    rows = [
        Row(line, file, (text,) if text else (), *span, band_hz)
        for line, file, text, span, band_hz in cells
    ]
    kept = _one_view(sheet, rows)
    offsets_s = [span[0] for span in read_spans(sheet, offsets, None, None)]
    origins_s = [row.start_s - at_s for row, at_s in zip(rows, offsets_s, strict=True)]
    if offsets and not files and max(origins_s) - min(origins_s) > _SLACK_S:
        raise DataError(
            "its selections lie in several files, which it does not name. In Raven, add the "
            "measurement 'Begin File' and save the table again"
        )
    return _in_own_files(
        [rows[place] for place in kept],
        [offsets_s[place] for place in kept] if offsets else None,
        end_files and [end_files[place] for place in kept],
    )
