"""A table or an annotation file, read as spreadsheets and editors really save it."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lscnet_jax.datasets.clips import Clip, Dataset, Origin, segment_id
from lscnet_jax.datasets.columns import Roles, assign_roles
from lscnet_jax.datasets.headerless import read_headerless
from lscnet_jax.datasets.headings import (
    full_header,
    is_raven_header,
    lacks_column,
    names_role,
    partial_header,
    places_of,
)
from lscnet_jax.datasets.ignored import refuse_telling_columns
from lscnet_jax.datasets.label_cells import written_labels
from lscnet_jax.datasets.labels import as_text, spellings
from lscnet_jax.datasets.locating import Namesakes, locate
from lscnet_jax.datasets.raven import read_selections
from lscnet_jax.datasets.readings import overlapping, why_not_segments
from lscnet_jax.datasets.reviewed import read_verdicts, verdicts_of
from lscnet_jax.datasets.rows import (
    UNNAMED,
    Row,
    as_recordings,
    as_segments,
    band_columns,
    meanings_of,
    name_below,
    read_bands,
)
from lscnet_jax.datasets.sheet import FILE_NAME, Column, Sheet, read_sheet
from lscnet_jax.datasets.splits import settle_splits, splits_in
from lscnet_jax.datasets.times import read_spans
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

MAX_TABLE_BYTES = 2**29
_LIST_HEADING = re.compile(r"(labels|tags|classes|categories|events|annotations)$")
_TIMELINE_HEADINGS = {"starts", "ends", "label", "probability"}


class Listing(NamedTuple):
    """A table's rows, and what its form says of them."""

    rows: list[Row]
    why_events: str = ""
    """What shows that the rows are events, if anything but their times does."""
    lists_expected: bool = False
    """Whether its headings promise any number of labels a row."""
    given_split: bool = False
    startless_line: int | None = None
    """The first with an end and an empty start. A segment then begins with its file."""


def _names(column: Column | None, sheet: Sheet) -> list[str]:
    if column is None:
        return [""] * len(sheet.lines)
    usual = spellings(column.cells)
    return [usual[cell] for cell in column.cells]


def _folds(roles: Roles, sheet: Sheet) -> list[str]:
    names = _names(roles.used.get("fold"), sheet)
    plain = {name: re.sub(r"^0*(\d+?)([.,]0+)?$", r"\1", name) for name in set(names)}
    return [plain[name] for name in names]


def sheet_of(text: str, mapped: Mapping[str, str]) -> Sheet:
    """The columns of a table in any form."""
    header = full_header(text, mapped)
    if header is None and (sheet := read_headerless(text)):
        return sheet
    return read_sheet(text, header or partial_header(text, mapped))


def _why_events(sheet: Sheet, roles: Roles, rows: Sequence[Row]) -> str:
    if "path" not in roles.used:
        return "it gives times in one recording"
    if not any(row.is_timed for row in rows):
        return ""
    if "label" in roles.used and roles.used["label"].key == "eventlabel":
        return "it is a DCASE list"
    if {column.key for column in sheet.columns} >= _TIMELINE_HEADINGS:
        return "it is a timeline"
    timed = {row.path for row in rows if row.is_timed}
    if not roles.more_labels and any(not row.written and row.path not in timed for row in rows):
        return "it lists empty recordings"
    return ""


def _check_roles(sheet: Sheet, roles: Roles) -> None:
    used, headings = roles.used, [column.heading for column in sheet.columns]
    names_files = any(all(map(FILE_NAME.fullmatch, column.values)) for column in roles.spare)
    if "path" not in used and (names_files or "start" not in used or names_role(headings, "path")):
        raise lacks_column("path", headings)
    is_unnamed = (
        "start" in used
        and not roles.spare
        and ("path" not in used or any(column.key == "eventlabel" for column in sheet.columns))
    )
    if "label" not in used and not roles.more_labels and not is_unnamed:
        if names_role(headings, "label"):
            raise DataError(f"line {sheet.lines[0]} has no label")
        raise lacks_column("label", headings)
    for role in ("path", "fold") if "path" in used else ("start",):
        if role in used and "" in used[role].cells:
            raise DataError(f"line {sheet.lines[used[role].cells.index('')]} has no {role}")


def read_listing(
    path: Path, sheet: Sheet, mapped: Mapping[str, str], audio: Namesakes, notes: list[str]
) -> Listing:
    headings, count = [column.heading for column in sheet.columns], len(sheet.lines)
    if is_raven_header(headings):
        rows = read_selections(path, sheet, mapped, audio, notes)
        return Listing(rows, "it is a Raven selection table")
    if not count:
        if names_role(headings, "path") or not audio.candidates(path):
            raise DataError("it holds no audio, only a header or nothing")
        return Listing([Row(1, audio.recording_of(path))], "it marks nothing in its recording")
    roles = assign_roles(sheet, mapped)
    _check_roles(sheet, roles)
    used, written = roles.used, written_labels(roles, count)
    notes.append(roles.describe(sheet, verdicts_of(sheet), *band_columns(sheet)))

    spans = read_spans(sheet, used.get("start"), used.get("end"), used.get("duration"))
    if "path" in used:
        paths = locate(audio.folder, used["path"].texts, sheet.lines, notes, path.parent)
    else:
        paths = [audio.recording_of(path)] * count
    if not any(written):
        written = [() if span == (0, None) else (UNNAMED,) for span in spans]
    if roles.spare:
        ids = [segment_id(file, *span) for file, span in zip(paths, spans, strict=True)]
        refuse_telling_columns(roles, ids)

    splits = (
        settle_splits(splits_in(used["split"], sheet.lines), notes) if "split" in used else None
    )
    folds, groups = splits or _folds(roles, sheet), _names(used.get("group"), sheet)
    cells = zip(sheet.lines, paths, written, spans, read_bands(sheet), folds, groups, strict=True)
    rows = [
        Row(line, file, labels, start_s, end_s, band_hz, fold or None, group or None)
        for line, file, labels, (start_s, end_s), band_hz, fold, group in cells
    ]
    heading = used["label"].key if "label" in used else ""
    starts = zip(rows, used["start"].cells, strict=True) if "start" in used else ()
    return Listing(
        rows,
        _why_events(sheet, roles, rows),
        lists_expected=bool(roles.more_labels or _LIST_HEADING.search(heading)),
        given_split=bool(splits),
        startless_line=next((row.line for row, cell in starts if row.is_timed and not cell), None),
    )


def events_note(reason: str) -> str:
    return (
        f"Read as events, since {reason}: all other time in these recordings is background. To "
        "learn from the marked spans alone, give --task single or --task multi."
    )


def _clips(listing: Listing, folder: str, task: str | None, notes: list[str]) -> list[Clip]:
    rows, reason = listing.rows, listing.why_events
    meanings = meanings_of(rows, notes, lists_expected=listing.lists_expected)
    if not reason and not task:
        reason = why_not_segments(rows, meanings)
    has_times = any(row.is_timed for row in rows)
    if reason or (task == "events" and has_times):
        if listing.startless_line:
            raise DataError(f"line {listing.startless_line}: the event has an end and no start")
        notes += [] if task else [events_note(reason)]
        return as_recordings(rows, meanings, folder, notes)

    clips = as_segments(rows, meanings, folder, notes)
    has_several = any(len(clip.labels) > 1 or clip.absent for clip in clips)
    may_lack_labels = has_several or listing.lists_expected or task in ("multi", "events")
    if not may_lack_labels and (bare := next((row for row in rows if not row.written), None)):
        raise DataError(
            f"{bare.where} has no label. If it has none of the classes, give --task multi"
        )
    if has_times and not task:
        notes.append(
            "Each row is read as a clip, and other time is not used. If the rows mark every "
            "sound of their classes, give --task events."
        )
    if overlaps := overlapping(rows, meanings):
        ids = [segment_id(name_below(folder, r.path), r.start_s, r.end_s) for r in overlaps]
        notes.append(
            "These segments overlap one of another class, and each is learned and scored under "
            f"its own label alone: {some(ids, 3)}."
        )
    return clips


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make the errors within name the file that was being read."""
    name = as_text(str(path))
    try:
        yield
    except UnicodeDecodeError:
        raise DataError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except DataError as error:
        raise DataError(as_text(f"{name}: {str(error).rstrip('.')}.")) from None


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError("it is larger than the limit for a CSV file, 512 MB")
    text = path.read_text(encoding="utf-8-sig")
    if "\0" in text[:100]:
        raise DataError("it is not UTF-8 text. Save it as 'CSV UTF-8'")
    return text


def read_table(
    path: Path,
    columns: Mapping[str, str] | None = None,
    task: str | None = None,
    *,
    must_fit_columns: bool = True,
) -> Dataset:
    """Read a table of clips, or of events.

    `columns` gives the heading of a role, where the usual headings do not find it. Where it was
    given for several tables, each need not fit it, and takes the headings that it has.
    """
    notes: list[str] = []
    mapped, folder = columns or {}, str(path.parent)
    with naming(path):
        text = read_text(path)
        if mapped and not must_fit_columns:
            mapped = _fitting(mapped, text)
        sheet = sheet_of(text, mapped)
        listing = read_listing(path, sheet, mapped, Namesakes(path.parent), notes)
        if verdicts := verdicts_of(sheet):
            meanings = read_verdicts(listing.rows, verdicts, notes)
            clips = as_segments(listing.rows, meanings, folder, notes)
        else:
            clips = _clips(listing, folder, task, notes)
        return Dataset(
            Origin(as_text(path.stem), notes=notes, given_split=listing.given_split), clips
        )


def _fitting(mapped: Mapping[str, str], text: str) -> dict[str, str]:
    header = full_header(text, mapped) or full_header(text, {})
    headings = header.cells if header else [c.heading for c in sheet_of(text, mapped).columns]
    return {
        role: names
        for role, names in mapped.items()
        if any(places_of(name, headings) for name in (names, *names.split("+")))
    }
