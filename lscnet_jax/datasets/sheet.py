"""The text of a CSV file as a header and columns, however a spreadsheet saved it."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from lscnet_jax.errors import DataError

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
FILE_NAME = re.compile(r".+\.([A-Za-z]\w{1,3}|3gp)")
_YES, _NO = {"1", "true", "yes", "y", "t", "x"}, {"0", "false", "no", "n", "f", ""}


def heading_key(heading: str) -> str:
    """A heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


def yes_or_no(value: str) -> bool | None:
    """What `1`, `0.0`, `TRUE`, `no` or an empty cell says. None for anything else."""
    word = re.sub(r"[.,]0+$", "", value.casefold())
    return word in _YES if word in _YES or word in _NO else None


@dataclass(frozen=True, eq=False)
class Column:
    heading: str
    cells: list[str]

    @cached_property
    def key(self) -> str:
        return heading_key(self.heading)

    @cached_property
    def words(self) -> list[str]:
        """The heading's words: `segStart (ms)` has `seg`, `start` and `ms`."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", self.heading))
        return re.findall(r"[^\W_]+", spaced.casefold())

    @cached_property
    def values(self) -> set[str]:
        """The different cells that are not empty."""
        return set(self.cells) - {""}

    @cached_property
    def texts(self) -> list[str]:
        """The cells without the apostrophe that keeps a spreadsheet from seeing a formula."""
        guarded = {value for value in self.values if re.match(r"'\s*[=+\-@]", value)}
        return [cell[1:] if cell in guarded else cell for cell in self.cells]

    @cached_property
    def is_flag(self) -> bool:
        """Whether it says yes in some rows and no in all the others."""
        different = set(self.cells)
        return len(different) <= len(_YES | _NO) and set(map(yes_or_no, different)) == {True, False}


@dataclass(frozen=True)
class Sheet:
    separator: str
    columns: list[Column]
    lines: list[int]
    """The line of the file on which each row begins."""

    def find(self, *keys: str) -> Column | None:
        """The column with content under the first of these headings, as `heading_key` has them."""
        return next((c for key in keys for c in self.columns if c.key == key and c.values), None)


@dataclass(frozen=True)
class Header:
    separator: str
    cells: list[str]
    rows_above: int


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str], bool]]:
    """Each record's first line, its cells, and whether it runs on over more lines."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells, reader.line_num > line
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"line {line}: {error}; a quote may not be closed") from None


def find_header(text: str, fits: Callable[[list[str]], bool]) -> Header | None:
    """The first row that `fits`, under any separator and below any title."""
    for separator in _SEPARATORS:
        top = itertools.islice(_records(text, separator), _TITLE_ROWS)
        for rows_above, (_, cells, _) in enumerate(top):
            if fits(cells):
                return Header(separator, cells, rows_above)
    return None


def _swallows_rows(cells: list[str], header: Header) -> bool:
    """Whether a cell of several lines holds rows of the table, and not just a long remark."""
    names_files = any(FILE_NAME.fullmatch(cell.strip()) for cell in cells)
    for cell in cells:
        for line in cell.split("\n")[1:]:
            parts = [part.strip(' "') for part in line.split(header.separator)]
            if len(parts) > 1 and any(map(FILE_NAME.fullmatch, parts)):
                return True
            if not names_files and len(parts) == len(header.cells):
                return True
    return False


def read_sheet(text: str, header: Header) -> Sheet:
    """The rows below `header`, without empty rows, comments and repeats of the header."""
    width, rows, lines = len(header.cells), [], []
    records = itertools.islice(_records(text, header.separator), header.rows_above, None)
    for line, cells, runs_on in records:
        if runs_on and _swallows_rows(cells, header):
            raise DataError(
                f'line {line} opens a quote (") that swallows the rows below it; close or remove it'
            )
        stripped = [cell.strip() for cell in cells]
        if any(stripped[width:]):
            raise DataError(
                f"line {line} has more cells than the header; put quotes around values that "
                f"contain {header.separator!r}"
            )
        is_comment = cells and cells[0].startswith("# ") and not any(cells[1:])
        if cells != header.cells and any(stripped) and not is_comment:
            rows.append(stripped + [""] * (width - len(stripped)))
            lines.append(line)
    columns = [
        Column(heading.strip(), [row[place] for row in rows])
        for place, heading in enumerate(header.cells)
    ]
    return Sheet(header.separator, columns, lines)
