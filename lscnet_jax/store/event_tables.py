"""A timeline folder's two tables: `events.csv`, and `recordings.csv` with a row for every file."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lscnet_jax.audio.recording import MAX_HOURS
from lscnet_jax.datasets.clips import natural_order
from lscnet_jax.datasets.headings import rank
from lscnet_jax.datasets.labels import as_text
from lscnet_jax.datasets.sheet import Column, Sheet, find_header, heading_key, read_sheet
from lscnet_jax.datasets.table import MAX_TABLE_BYTES
from lscnet_jax.datasets.times import numbers_in, read_spans
from lscnet_jax.errors import DataError
from lscnet_jax.system.files import PathLike

EVENTS, RECORDINGS = "events.csv", "recordings.csv"
# These columns may have any heading that a table of clips may have.
_ROLES = {"path": "path", "start_s": "start", "end_s": "end", "label": "label"}
_LONGEST_S = MAX_HOURS * 3600


class RecordingRow(NamedTuple):
    path: str
    """Absolute."""
    seconds: float | None = None
    """None where the length is not known."""
    error: str = ""


class EventRow(NamedTuple):
    path: str
    start_s: float
    end_s: float
    label: str
    probability: float


@dataclass(frozen=True)
class EventTable:
    """Events as columns, since there may be millions. They are in order of path and start."""

    source: Path
    recordings: list[RecordingRow]
    lists_every_recording: bool
    """False without `recordings.csv`: files in which nothing was found are then unknown."""
    classes: list[str]
    recording_index: Int[np.ndarray, " events"]
    class_index: Int[np.ndarray, " events"]
    start_s: Float[np.ndarray, " events"]
    end_s: Float[np.ndarray, " events"]
    probability: Float[np.ndarray, " events"]

    def __len__(self) -> int:
        return len(self.start_s)

    @property
    def name(self) -> str:
        """The timeline folder's name, or another table's own."""
        is_folder = self.source.name.lower() == EVENTS
        return as_text(self.source.resolve().parent.name if is_folder else self.source.name)

    @property
    def failures(self) -> dict[str, str]:
        """The recordings that could not be read, each with the cause."""
        return {as_text(row.path): as_text(row.error) for row in self.recordings if row.error}

    def row(self, index: int) -> EventRow:
        return EventRow(
            self.recordings[self.recording_index[index]].path,
            float(self.start_s[index]),
            float(self.end_s[index]),
            self.classes[self.class_index[index]],
            float(self.probability[index]),
        )


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {as_text(str(path))}: {error.strerror}.") from None
    except DataError as error:
        raise DataError(f"{as_text(str(path))}: {error}.") from None


def _place(name: str, headings: Sequence[str]) -> int | None:
    """Where the column `name` is among `headings`."""
    keys = [heading_key(heading) for heading in headings]
    if heading_key(name) in keys:
        return keys.index(heading_key(name))
    ranks = [rank(heading, _ROLES[name]) for heading in headings] if name in _ROLES else []
    ranked = [(usual, place) for place, usual in enumerate(ranks) if usual is not None]
    return min(ranked)[1] if ranked else None


def _read_columns(path: Path, names: Sequence[str]) -> tuple[Sheet, dict[str, Column]]:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError("it is larger than the limit for a CSV file, 512 MB")
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    header = find_header(text, lambda row: all(_place(name, row) is not None for name in names))
    if header is None:
        raise DataError(
            f"no header names the columns {', '.join(names)}. Give what `predict --timeline` "
            "wrote; from a spreadsheet, save it as 'CSV UTF-8'"
        )
    sheet = read_sheet(text, header)
    columns = {name: sheet.columns[_place(name, header.cells) or 0] for name in names}
    for name, column in columns.items():
        if any(other.key == column.key and other.cells != column.cells for other in sheet.columns):
            raise DataError(f"two columns are named {column.heading!r}; remove one")
        if name not in ("seconds", "error") and "" in column.cells:
            raise DataError(f"line {sheet.lines[column.cells.index('')]} has no {name}")
    return sheet, columns


def _plain_numbers(column: Column) -> np.ndarray | None:
    try:
        return np.array(column.cells, float)
    except ValueError:
        return None


def _times_s(sheet: Sheet, start: Column, end: Column) -> tuple[np.ndarray, np.ndarray]:
    # Our own spelling is read at once: `read_spans` takes ten times as long.
    if (start.key, end.key) == ("starts", "ends"):
        start_s, end_s = _plain_numbers(start), _plain_numbers(end)
        if start_s is not None and end_s is not None and ((start_s >= 0) & (end_s > start_s)).all():
            return start_s, end_s
    spans = np.array(read_spans(sheet, start, end, None), float).reshape(-1, 2)
    return spans[:, 0], spans[:, 1]


def _refuse_outside(sheet: Sheet, column: Column, values: np.ndarray, most: float) -> None:
    if len(outside := np.flatnonzero(~((values >= 0) & (values <= most)))):
        raise DataError(
            f"line {sheet.lines[outside[0]]}, column {column.heading!r}: "
            f"{column.cells[outside[0]]!r} is not a number from 0 to {most:g}"
        )


def _numbers(sheet: Sheet, column: Column, most: float) -> np.ndarray:
    values = _plain_numbers(column)
    if values is None:
        bare = Column(column.heading, [cell.rstrip("% ") or "0" for cell in column.cells])
        values = np.array(numbers_in(bare), float) / [100 if "%" in c else 1 for c in column.cells]
    _refuse_outside(sheet, column, values, most)
    return values


def _absolute_paths(column: Column, folder: Path) -> dict[str, str]:
    """Each cell's file. Relative paths all start from the table's folder, or the current one."""
    written = {cell: Path(cell) for cell in set(column.texts)}
    relative = sorted(path for path in written.values() if not path.is_absolute())
    here = Path.cwd()
    beside, below = (
        [path for path in relative if os.path.exists(base / path)]  # noqa: PTH110
        for base in (folder, here)
    )
    if len(beside) == len(below):
        for path in set(beside) & set(below):
            if not (folder / path).samefile(here / path):
                raise DataError(
                    f"{str(path)!r} names one file in the table's folder and another in the "
                    "current one. Run the command from the folder that is meant, or from neither"
                )
    base = here if len(below) > len(beside) else folder
    return {cell: os.path.normpath(base / path) for cell, path in written.items()}


def _class_names(column: Column) -> list[str]:
    if any(as_text(cell) != cell for cell in column.values):
        raise DataError("it is not UTF-8 text. Save it as 'CSV UTF-8'")
    return sorted(set(column.texts), key=natural_order)


def _indices(values: Iterable[str], names: Sequence[str]) -> np.ndarray:
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[value] for value in values], int)


def _read_recordings(path: Path) -> dict[str, RecordingRow]:
    with _naming(path):
        sheet, columns = _read_columns(path, RecordingRow._fields)
        paths = _absolute_paths(columns["path"], path.parent)
        lengths_s = _numbers(sheet, columns["seconds"], _LONGEST_S)
    rows = zip(columns["path"].texts, lengths_s.tolist(), columns["error"].texts, strict=True)
    return {
        paths[cell]: RecordingRow(paths[cell], seconds or None, error)
        for cell, seconds, error in rows
    }


def read_event_tables(events: PathLike) -> EventTable:
    """Read a timeline folder, its `events.csv`, or any table with the same columns."""
    path = Path(events).expanduser().absolute()
    path = path / EVENTS if path.is_dir() else path
    with _naming(path):
        sheet, columns = _read_columns(path, EventRow._fields)
        start_s, end_s = _times_s(sheet, columns["start_s"], columns["end_s"])
        _refuse_outside(sheet, columns["end_s"], end_s, _LONGEST_S)
        probability = _numbers(sheet, columns["probability"], 1)
        paths = _absolute_paths(columns["path"], path.parent)
        classes = _class_names(columns["label"])

    # Another table in that folder may be of other recordings.
    has_list = path.name.lower() == EVENTS and path.with_name(RECORDINGS).exists()
    recordings = {file: RecordingRow(file) for file in paths.values()}
    recordings |= _read_recordings(path.with_name(RECORDINGS)) if has_list else {}
    files = sorted(recordings)
    recording_index = _indices((paths[cell] for cell in columns["path"].texts), files)
    class_index = _indices(columns["label"].texts, classes)
    order = np.lexsort((end_s, class_index, start_s, recording_index))
    return EventTable(
        path,
        [recordings[file] for file in files],
        has_list,
        classes,
        *(each[order] for each in (recording_index, class_index, start_s, end_s, probability)),
    )
