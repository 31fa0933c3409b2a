"""A CSV file with a row a clip, read as spreadsheets really save it."""

import csv
import io
import itertools
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from lscnet_jax.datasets.clips import Clip, Dataset, Origin
from lscnet_jax.datasets.files import find_audio, tidy
from lscnet_jax.errors import DataError
from lscnet_jax.progress import some

MAX_TABLE_BYTES = 2**29
_TITLE_ROWS = 50
# Headings without case, spaces or punctuation. Where a file has several, the earliest wins.
_HEADINGS = {
    "path": "path filepath audiopath relativepath wavpath filename file audiofile audiofilename "
    "soundfile wavfile fname audio wav clip recording",
    "label": "label labels classname class category classlabel eventlabel scenelabel species "
    "event tag annotation target classid",
    "fold": "fold cvfold kfold foldid foldnumber",
    "group": "group groupid speaker speakerid subject subjectid individual site siteid session "
    "sessionid recordingid sourceid srcfile",
    "start": "start starttime begin begintime onset from",
    "end": "end endtime stop stoptime offset to",
    "duration": "duration",
}
Row = tuple[int, dict[str, str]]


def _columns(cells: list[str]) -> dict[str, int]:
    """Where each known column is, if `cells` is the header."""
    keys = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    bare = [re.sub(r"(in)?(seconds|secs?|s)$", "", key) for key in keys]
    columns = {}
    for column, headings in _HEADINGS.items():
        for heading in headings.split():
            if places := [
                i for i, pair in enumerate(zip(keys, bare, strict=True)) if heading in pair
            ]:
                if len(places) > 1 and column != "duration":
                    raise DataError(f"two columns are headed {cells[places[0]]!r}; remove one")
                columns[column] = places[0]
                break
    if "path" not in columns or "label" not in columns:
        return {}
    for cell, key in zip(cells, keys, strict=True):
        other_unit = r"(start|begin|onset)(time)?(in)?(ms|msec|milliseconds|samples?|frames?|min)"
        if "start" not in columns and re.fullmatch(other_unit, key):
            raise DataError(f"column {cell!r} is not in seconds; give `start` and `end` in seconds")
    if "start" not in columns and "end" in columns and bare[columns["end"]] == "offset":
        columns["start"] = columns.pop("end")  # An offset ends a clip only beside an onset.
    return columns


def _rows(text: str) -> tuple[str, list[Row]]:
    """The separator, and each row below the header with its line number."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for header in itertools.islice(reader, _TITLE_ROWS):
            if columns := _columns(header):
                rows = []
                for cells in reader:
                    if any(cell.strip() for cell in cells[len(header) :]):
                        raise DataError(
                            f"line {reader.line_num} has more cells than the header; put quotes "
                            f"around values that contain {separator!r}"
                        )
                    comment = cells and cells[0].startswith("# ") and not any(cells[1:])
                    if cells != header and any(map(str.strip, cells)) and not comment:
                        cells += [""] * len(header)
                        rows.append(
                            (reader.line_num, {k: cells[i].strip() for k, i in columns.items()})
                        )
                return separator, rows
    raise DataError(
        "no header names the columns `path` and `label` (optional: fold, group, start, end); "
        f"the first line is {text.strip().partition(chr(10))[0][:80]!r}"
    )


class _Times:
    """Reads `1.5`, `1,5`, `0:01.5` and `0:00:01.5` as seconds."""

    def __init__(self, rows: list[Row], separator: str) -> None:
        values = [row.get(k, "") for _, row in rows for k in ("start", "end", "duration")]
        marks = {m for v in values if not self._may_be_thousands(v) for m in ".," if m in v}
        self._decimal_marks = marks or ({"."} if separator == "," else {".", ","})

    @staticmethod
    def _may_be_thousands(value: str) -> bool:
        return bool(re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", value))

    def seconds(self, value: str, line: int) -> float | None:
        if not value:
            return None
        value = unicodedata.normalize("NFKC", value)
        if grouped := re.fullmatch(r"(\d{1,3}(?:([., '])\d{3})+)(?!\2)[.,](\d+)", value):
            return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3]}")
        if self._may_be_thousands(value) and value[-4] not in self._decimal_marks:
            raise DataError(
                f"line {line}: {value!r} may be thousands or decimals; remove the doubt"
            )
        if not re.fullmatch(r"(\d+:){0,2}\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", value):
            raise DataError(f"line {line}: {value!r} is not a time in seconds, such as 1.5")
        parts = reversed(value.replace(",", ".").split(":"))
        return sum(float(part) * 60**i for i, part in enumerate(parts))


class _Files:
    """Finds the file that a row means, though its path was written on another computer."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @staticmethod
    def _parts(path: str) -> list[str]:
        return [part for part in reversed(tidy(path).casefold().split("/")) if part != "."]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for file in find_audio(self._folder):
            files[self._parts(file)[0]].append(file)
        return files

    def locate(self, written: str, line: int) -> str:
        """An absolute path. A file that is nowhere is listed later, with the unreadable ones."""
        written = written.replace("\\", "/")
        path = os.path.normpath(self._folder / os.path.expanduser(written))  # noqa: PTH111
        parts = self._parts(written)
        if Path(path).exists() or not parts:
            return path
        by_overlap = defaultdict(list)
        for file in self._by_name.get(parts[0], []):
            if all(a == b for a, b in zip(parts, self._parts(file), strict=False)):
                by_overlap[min(len(parts), len(self._parts(file)))].append(file)
        best = by_overlap[max(by_overlap, default=0)]
        if len(best) > 1:
            raise DataError(f"line {line}: {written!r} could be any of {some(best)}")
        return str(self._folder / best[0]) if best else path


def _spellings(values: list[str]) -> dict[str, str]:
    """Each value's most common spelling. Single letters keep their case: `a` and `A` may differ."""

    def plain(value: str) -> str:
        return unicodedata.normalize("NFKC", value).casefold().removesuffix(".")

    common: dict[str, str] = {}
    return {
        value: common.setdefault(plain(value) if len(value) > 1 else value, value)
        for value, _ in Counter(sorted(values)).most_common()
    }


def _clips(folder: Path, separator: str, rows: list[Row], notes: list[str]) -> Iterator[Clip]:
    files, times = _Files(folder), _Times(rows, separator)
    names = {
        column: _spellings([tidy(row.get(column, "")) for _, row in rows])
        for column in ("label", "fold", "group")
    }
    if merged := [f"{a!r} as {b!r}" for a, b in names["label"].items() if a != b]:
        notes.append(f"Labels spelled nearly alike are one class: read {some(merged)}.")
    required = ["path", "label"] + (["fold"] if any(names["fold"]) else [])
    for line, row in rows:
        if empty := [column for column in required if not row[column]]:
            raise DataError(f"line {line} has no {empty[0]}")
        label, fold, group = (names[k][tidy(row.get(k, ""))] for k in ("label", "fold", "group"))
        start, end = (times.seconds(row.get(k, ""), line) for k in ("start", "end"))
        if start is not None and end is None and row.get("duration"):
            end = start + (times.seconds(row["duration"], line) or 0)
        start = start or 0.0
        if end is not None and end <= start:
            raise DataError(
                f"line {line}: the end ({end:g} s) is not after the start ({start:g} s)"
            )
        path = files.locate(row["path"], line)
        name = path.removeprefix(f"{folder}{os.sep}")
        if start or end is not None:
            name += f"@{start:.10g}-{'' if end is None else format(end, '.10g')}"
        fold = re.sub(r"^0*(\d+?)([.,]0+)?$", r"\1", fold)
        yield Clip(name, path, label, fold or None, group or None, None, start, end)


def read_table(path: Path) -> Dataset:
    """Read `path`, `label`, and optionally `fold`, `group`, `start` and `end`."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError(f"{path} is larger than the limit for a CSV file, 512 MB.")
    clips: dict[str, Clip] = {}
    notes: list[str] = []
    try:
        separator, rows = _rows(path.read_text(encoding="utf-8-sig"))
        for (line, _), clip in zip(rows, _clips(path.parent, separator, rows, notes), strict=True):
            if clips.setdefault(clip.id, clip) != clip:
                raise DataError(f"line {line} gives {clip.id} a second label, fold or group")
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (DataError, csv.Error) as error:
        raise DataError(f"{path}: {error}.") from None
    if len(clips) < len(rows):
        notes.append(f"{len(rows) - len(clips)} repeated rows are counted once.")
    return Dataset(Origin(path.stem, notes=notes), list(clips.values()))
