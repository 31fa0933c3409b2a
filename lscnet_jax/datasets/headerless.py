"""Lists without a header, Audacity's and DCASE's, as sheets with the headings that they imply."""

import csv
import re

from lscnet_jax.datasets.sheet import FILE_NAME, Column, Sheet
from lscnet_jax.datasets.times import is_time
from lscnet_jax.errors import DataError

_TRACK = ("start", "end", "event_label", "low_hz", "high_hz")
_SEPARATORS = "\t;, "


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split(None, 2)
    # A line at a time, so that a quote in a label cannot swallow the lines below.
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise DataError(f"a line cannot be read: {error}") from None
    return [cell.strip() for cell in cells]


def _has_times(cells: list[str], place: int) -> bool:
    return len(cells) > place + 1 and all(is_time(c.lstrip("-")) for c in cells[place : place + 2])


def _sheet(separator: str, headings: tuple[str, ...], rows: dict[int, list[str]]) -> Sheet:
    columns = [
        Column(heading, [row[place] if place < len(row) else "" for row in rows.values()])
        for place, heading in enumerate(headings)
    ]
    return Sheet(separator, columns, list(rows))


def _track(lines: dict[int, list[str]], separator: str) -> Sheet:
    """`start end label`, where a line that begins with a backslash adds the frequencies."""
    rows: dict[int, list[str]] = {}
    for line, cells in lines.items():
        if cells[0] == "\\":
            rows[next(reversed(rows))][3:] = cells[1:3]
        elif _has_times(cells, 0):
            rows[line] = [*cells, ""][:3]
        else:
            raise DataError(
                f"line {line} does not begin with a start and an end, as the first does"
            )
    return _sheet(separator, _TRACK, rows)


def _file_list(lines: dict[int, list[str]], separator: str) -> Sheet | None:
    """`file [scene] start end label`, where an empty recording has no times; or `file labels`."""
    for place, scene in ((1, ()), (2, ("scene",))):
        if any(_has_times(cells, place) for cells in lines.values()):
            return _sheet(separator, ("path", *scene, *_TRACK[:3]), lines)
    if any(any(cells[2:]) for cells in lines.values()):
        return None
    return _sheet(separator, ("path", "labels"), lines)


def read_headerless(text: str) -> Sheet | None:
    """None unless the first line begins with two times or with a file's name."""
    lines = {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if re.search(r"[^\s,;]", line) and not line.startswith("# ")
    }
    if not lines:
        return _sheet("\t", _TRACK, {})
    first = next(iter(lines.values()))
    for separator in _SEPARATORS:
        cells = _cells(first, separator)
        is_track = _has_times(cells, 0)
        is_list = separator != " " and FILE_NAME.fullmatch(cells[0]) and separator in text
        if is_track or is_list:
            rows = {number: _cells(line, separator) for number, line in lines.items()}
            return _track(rows, separator) if is_track else _file_list(rows, separator)
    return None
