"""The start and end of each row's segment, in seconds."""

import contextlib
import re
import unicodedata

from lscnet_jax.datasets.sheet import Column, Sheet
from lscnet_jax.errors import DataError

Span = tuple[float, float | None]

SECONDS = "seconds?|secs?|s"
MILLISECONDS = "milliseconds?|millisecs?|millis|msecs?|ms"
OTHER_UNITS = "samples?|frames?|minutes?|mins?|hours?|microseconds?|us|ns"
_TIME = re.compile(r"(\d+:){0,2}\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_GROUPED = re.compile(r"(\d{1,3}(?:([., '])\d{3})+)(?!\2)[.,](\d+)")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_time(value: str) -> bool:
    return bool(_TIME.fullmatch(value) or _GROUPED.fullmatch(value))


def _states_unit(column: Column, units: str) -> bool:
    ending = rf"(start|begin|onset|end|stop|offset|time|duration|length)(in)?({units})$"
    # In `t_min` and `time_min`, "min" is the least time and not minutes.
    words = [] if column.key in ("tmin", "timemin", "mint", "mintime", "xmin") else column.words
    last_is_unit = len(words) > 1 and re.fullmatch(units, words[-1])
    return bool(words and (last_is_unit or re.search(ending, column.key)))


def _seconds(value: str, decimal_marks: set[str]) -> float:
    """Reads `1.5`, `1,5`, `1,200.5`, `0:01.5` and `0:00:01.5`."""
    value = unicodedata.normalize("NFKC", value)
    if grouped := _GROUPED.fullmatch(value):
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3]}")
    if re.fullmatch(r"\d{1,3}([ ']\d{3})+", value):
        return float(re.sub(r"\D", "", value))
    if _THOUSANDS_OR_DECIMALS.fullmatch(value) and value[-4] not in decimal_marks:
        raise DataError(f"{value!r} may be thousands or decimals; remove the doubt")
    if not _TIME.fullmatch(value):
        raise DataError(f"{value!r} is not a time in seconds, such as 1.5")
    parts = reversed(value.replace(",", ".").split(":"))
    return sum(float(part) * 60**i for i, part in enumerate(parts))


def _decimal_marks(columns: list[Column]) -> set[str]:
    """The marks in those values that leave no doubt."""
    clear = (v for c in columns for v in c.values if not _THOUSANDS_OR_DECIMALS.fullmatch(v))
    return {mark for value in clear for mark in ".," if mark in value}


def numbers_in(column: Column) -> list[float | None]:
    """The cells as numbers, written in any way that a time may be. None where one is not."""
    marks = _decimal_marks([column]) or {".", ","}
    known = {}
    for value in column.values:
        with contextlib.suppress(DataError):
            known[value] = _seconds(value, marks)
    return [known.get(cell) for cell in column.cells]


def _read_column(sheet: Sheet, column: Column | None, marks: set[str]) -> list[float | None]:
    if column is None:
        return [None] * len(sheet.lines)
    if _states_unit(column, OTHER_UNITS) or column.words[:1] in (["sample"], ["frame"]):
        raise DataError(
            f"column {column.heading!r} is not in seconds or milliseconds; convert it, or give "
            f"--columns 'ignore={column.heading}' if it is no position in the file"
        )
    per_second = 1000 if _states_unit(column, MILLISECONDS) else 1
    if per_second == 1000:  # There `1.000` is far more likely a thousand than it is in seconds.
        marks = _decimal_marks([column])
    known: dict[str, float | None] = {"": None}
    for line, cell in zip(sheet.lines, column.cells, strict=True):
        if cell not in known:
            try:
                known[cell] = _seconds(cell, marks) / (1 if ":" in cell else per_second)
            except DataError as error:
                raise DataError(f"line {line}, column {column.heading!r}: {error}") from None
    return [known[cell] for cell in column.cells]


def ends_too_soon(start_s: float, end_s: float) -> str:
    return f"the end ({end_s:g} s) is not after the start ({start_s:g} s)"


def read_spans(
    sheet: Sheet, start: Column | None, end: Column | None, duration: Column | None
) -> list[Span]:
    """Each row's start, and its end or None for the end of the file. The two may be equal."""
    given = [column for column in (start, end, duration) if column]
    last = end or duration
    any_unit = f"{SECONDS}|{MILLISECONDS}|{OTHER_UNITS}"
    if start and last and _states_unit(start, MILLISECONDS) and not _states_unit(last, any_unit):
        raise DataError(
            f"column {start.heading!r} is in milliseconds, but {last.heading!r} names no unit; "
            "end its heading with `_ms` or `_s`"
        )
    marks = _decimal_marks(given) or ({"."} if sheet.separator == "," else {".", ","})

    spans = []
    times = (_read_column(sheet, column, marks) for column in (start, end, duration))
    for line, start_s, end_s, duration_s in zip(sheet.lines, *times, strict=True):
        if start_s is not None and end_s is None and duration_s is not None:
            end_s = start_s + duration_s
        start_s = start_s or 0.0
        if end_s is not None and end_s < start_s:
            raise DataError(f"line {line}: {ends_too_soon(start_s, end_s)}")
        spans.append((start_s, end_s))
    return spans
