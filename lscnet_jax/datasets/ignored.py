"""Stopping at a column that has no role, where leaving it out could change the result."""

import re
from collections.abc import Sequence

from lscnet_jax.datasets.columns import FILTER, Roles
from lscnet_jax.datasets.headings import rank
from lscnet_jax.datasets.sheet import Column
from lscnet_jax.datasets.times import MILLISECONDS, OTHER_UNITS, SECONDS, is_time
from lscnet_jax.errors import DataError

_DAY_S = 86_400
_EDGE = re.compile(
    r"(seg|segment|clip|event|call|t|time)?(start|begin|onset|end|stop|finish|offset)(s|ing|ning)?"
    rf"(time|pos|point|at)?({SECONDS}|{MILLISECONDS}|{OTHER_UNITS})?"
    r"|t[0-2]|anfang|beginn|ende|d[ée]but|fin|in[ií]cio|inizio|fim"
)
# Also parts of harmless headings such as `signal_to_noise`, so these count only at the front.
_FIRST_WORDS = ("t", "from", "to", "until")
_MOMENT = re.compile(r"time|timestamp|position|pos|cent(er|re)|midpoint")
_LENGTH = re.compile(r"\w*(duration|length)\w*|dur|len|width|dauer|dur[ée]e|duraci[oó]n")
_NO_POSITION = re.compile(
    r"freq\w*|k?hz|db|date|day|year|month|hour|utc|gmt|local|lat\w*|lon\w*|temp\w*|pitch|distance"
    r"|conf\w*|score|prob\w*|rating|quality|snr|notes?|comments?|id|index|unnamed|annotator"
    r"|row|no|nr|number|selection|votes?|count"
)


def _holds_times(column: Column) -> bool:
    if any(map(_NO_POSITION.fullmatch, column.words)):
        return False
    times = [v for v in (value.rstrip(" ms") for value in column.values) if is_time(v)]
    return len(times) > len(column.values) / 2 and any(re.search("[1-9]", v) for v in times)


def _is_time_of_day(column: Column) -> bool:
    """Whether it holds clock times or times since 1970, which say when a file was recorded."""
    return all(
        ":" in value
        or (value.partition(".")[0].isdecimal() and float(value.partition(".")[0]) > _DAY_S)
        for value in column.values
    )


def _may_place_segments(column: Column, roles: Roles, clip_ids: Sequence[str]) -> bool:
    has_start, has_end = "start" in roles.used, bool({"end", "duration"} & set(roles.used))
    if (has_start and "end" in roles.used) or not _holds_times(column):
        return False
    # Even beside a start and a duration, since that may be the file's.
    if any(map(_EDGE.fullmatch, column.words)) or "".join(column.words[:1]) in _FIRST_WORDS:
        return True
    if has_start and has_end:
        return False
    if any(map(_LENGTH.fullmatch, column.words)):
        # Without a segment, or so headed, it is the length of the file.
        if {"file", "total", "recording", "audio"} & set(column.words):
            return False
        if has_start or has_end:
            return True
    if any(map(_MOMENT.fullmatch, column.words)) and not _is_time_of_day(column):
        return True
    # Under any heading, numbers that alone tell a file's rows apart are likely to be times.
    return len(set(zip(clip_ids, column.cells, strict=True))) > len(set(clip_ids)) and not (
        column.is_flag or not column.key or rank(column.heading, "label") is not None
    )


def refuse_telling_columns(roles: Roles, clip_ids: Sequence[str]) -> None:
    """Raise an error that names the first spare column that seems to matter."""
    for column in roles.spare:
        heading = column.heading
        if FILTER.fullmatch(column.key) and column.is_flag:
            doubt = "seems to say which rows count. Remove the rows that do not, and the column"
        elif column.key in ("channel", "chan") and len(column.values) > 1:
            doubt = "picks channels, but a file's channels are mixed. Save each as a file"
        elif _may_place_segments(column, roles, clip_ids):
            doubt = (
                "may say where in its file a clip lies. Name its role, as in --columns "
                f"'start={heading}' (or end, or duration beside a start)"
            )
        else:
            continue
        raise DataError(f"column {heading!r} {doubt}, or give --columns 'ignore={heading}'")
