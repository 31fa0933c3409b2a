"""The clock time in a recording's name, as recorders write it or as the user's pattern says."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from pathlib import PurePath
from typing import NamedTuple

from lscnet_jax.datasets.labels import as_text
from lscnet_jax.errors import ConfigError, DataError
from lscnet_jax.system.progress import some

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_OFFSET = r"[+-](?:0\d|1[0-4]):?(?:00|30|45)"
_FIELDS = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<short_year>\d\d)",
    "%m": r"(?P<month>\d\d)",
    "%b": f"(?P<month_name>{'|'.join(_MONTHS)})",
    "%d": r"(?P<day>\d\d)",
    "%H": r"(?P<hour>\d\d)",
    "%M": r"(?P<minute>\d\d)",
    "%S": r"(?P<second>\d\d)",
    "%p": r"(?P<half_day>[AP]M)",
    "%z": f"(?P<offset>Z|{_OFFSET})",
    "%s": r"(?P<unix>\d{9,10})",
    "%x": r"(?P<hex_unix>[0-9A-F]{8})",
    "%%": "%",
    "*": "[^/]*?",
}
_EARLIEST_YEAR = 1980
"""A recorder whose clock was never set starts in 1970."""
_FIRST_ZOOM_YEAR = 2010
_PATTERN_HINT = (
    "Say where the time is with --name-pattern, such as '%d%m%y_%H%M%S' for 310524_213000.wav, "
    "or count --by file."
)


class NameFormat(NamedTuple):
    description: str
    regex: re.Pattern[str]
    is_utc: bool = False


def _regex(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.ASCII)


def _fields(pattern: str) -> str:
    return re.sub(r"%.?|.", lambda part: _FIELDS.get(part[0]) or re.escape(part[0]), pattern)


# In each, the group `stamp` is the part that changes from one recording to the next.
_AUDIOMOTH = NameFormat(
    "AudioMoth names",
    _regex(rf"^(?:[0-9A-F]{{16}}_)?(?P<stamp>(?=19|20){_fields('%Y%m%d_%H%M%S')}T?)(?:_SYNC)?$"),
    is_utc=True,
)
_OLD_AUDIOMOTH = NameFormat(
    "hexadecimal AudioMoth names",
    _regex(rf"^(?P<stamp>(?=5[89A-F]|[67]){_fields('%x')})$"),  # From 2016 to 2038.
    is_utc=True,
)
_ZOOM = NameFormat(
    "Zoom names (year, month, day)",
    _regex(rf"^(?P<stamp>{_fields('%y%m%d')}[-_]{_fields('%H%M%S')})(?:_(?:Tr\w+|LR|MS|XY))?$"),
)
_YEAR_FIRST = NameFormat(
    "names with the year first",
    _regex(
        r"(?<!\d)(?P<stamp>(?P<year>(?:19|20)\d\d)(?P<date_mark>[-_.]?)(?P<month>0\d|1[0-2])"
        r"(?P=date_mark)(?P<day>[0-3]\d)(?P<between>[-_T $.]?|_T| at )"
        r"(?P<hour>[0-2]\d)(?P<time_mark>[-_.:h]?)(?P<minute>[0-5]\d)"
        r"(?:(?:(?P=time_mark)|m)(?P<second>[0-5]\d)s?(?:\.\d+)?)?(?!\d)"
        r"(?:[ _\u202f]?(?P<half_day>[AP]M)(?![A-Z]))?"
        r"(?:[-_ ]??\(?(?P<offset>(?:UTC|GMT)(?:[+-]\d\d?(?::?\d\d)?)?|(?<=\d)Z"
        rf"|{_OFFSET})\)?(?![A-Z\d]))?)"
    ),
)
_KNOWN = (_AUDIOMOTH, _OLD_AUDIOMOTH, _ZOOM, _YEAR_FIRST)


class NamedTime(NamedTuple):
    clock: datetime
    """What the name says, with no time zone."""
    own_zone: timezone | None
    """The offset that the name itself gives."""
    format: NameFormat
    before: str
    after: str
    """The rest of the name, on each side of the time."""


def parse_offset(offset: str | float) -> timezone:
    """A zone from hours east of UTC: `2`, `5.5`, `-05:00`, `+0530`, `UTC+2` or `Z`."""
    text = re.sub(r"^(UTC|GMT|Z)", "", str(offset).strip().upper()).replace("\u2212", "-") or "0"
    hours = None
    if clock := re.fullmatch(r"([+-]?)(\d\d?):?([0-5]\d)", text):
        hours = (int(clock[2]) + int(clock[3]) / 60) * (-1 if clock[1] == "-" else 1)
    elif re.fullmatch(r"[+-]?\d\d?(\.\d+)?", text):
        hours = float(text)
    if hours is None or abs(hours) > 14 or hours * 4 % 1:
        raise ConfigError(f"{offset!r} is not a UTC offset, such as +2, -05:00 or +05:30.")
    return timezone(timedelta(hours=hours))


def _user_format(pattern: str) -> NameFormat:
    used = [field for field in re.findall(r"%.?", pattern) if field != "%%"]
    needed = ({"%Y", "%y"}, {"%m", "%b"}, {"%d"}, {"%H"})
    is_complete = {"%s", "%x"} & set(used) or all(choice & set(used) for choice in needed)
    if not is_complete or set(used) - set(_FIELDS) or len(set(used)) < len(used):
        raise ConfigError(
            f"--name-pattern {pattern!r} must give the year, month, day and hour, once each, as "
            f"in '%d%m%y_%H%M%S'. Its fields are {' '.join(_FIELDS)}."
        )
    regex = _regex(rf"(?<!\d)(?P<stamp>{_fields(pattern.strip('*'))})(?!\d)")
    return NameFormat(f"names like {pattern}", regex)


def _clock(fields: dict[str, str]) -> datetime:
    if "unix" in fields or "hex_unix" in fields:
        seconds = int(fields["unix"]) if "unix" in fields else int(fields["hex_unix"], 16)
        return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
    year = int(fields["year"]) if "year" in fields else 2000 + int(fields["short_year"])
    month = fields.get("month") or _MONTHS.index(fields["month_name"].lower()) + 1
    hour, minute, second = (int(fields.get(name, 0)) for name in ("hour", "minute", "second"))
    if "half_day" in fields and hour <= 12:
        hour = hour % 12 + 12 * (fields["half_day"].upper() == "PM")
    return datetime(year, int(month), int(fields["day"]), hour, minute, second)


def _own_zone(fields: dict[str, str], name_format: NameFormat) -> timezone | None:
    if "unix" in fields or "hex_unix" in fields:
        return UTC
    # Where dashes part everything else, as in 20240501-050000-0100, the last part is a counter.
    has_dashes = fields.get("between") == "-" and name_format is _YEAR_FIRST
    if "offset" not in fields or (has_dashes and re.fullmatch(r"-\d{4}", fields["offset"])):
        return None
    return parse_offset(fields["offset"])


def _read_name(name: str, formats: Sequence[NameFormat]) -> NamedTime:
    """Raises ValueError with what is wrong with the name."""
    for name_format in formats:
        if matches := list(name_format.regex.finditer(name)):
            break
    else:
        raise ValueError("no date and time in a known order")
    if len(matches) > 1:
        raise ValueError("more than one date and time")
    fields = {key: value for key, value in matches[0].groupdict().items() if value}
    try:
        clock, zone = _clock(fields), _own_zone(fields, name_format)
    except ValueError, ConfigError:
        raise ValueError("a date or time that does not exist") from None
    if clock.year < _EARLIEST_YEAR:
        raise ValueError(f"a date before {_EARLIEST_YEAR}, as from a clock that was never set")
    first, last = matches[0].span("stamp")
    return NamedTime(clock, zone, name_format, name[:first].rpartition("/")[2], name[last:])


def _may_be_day_first(clocks: Sequence[datetime]) -> bool:
    """Whether six-digit dates make more sense as day, month and year."""
    years = range(_FIRST_ZOOM_YEAR, datetime.now(UTC).year + 2)
    if any(clock.year not in years for clock in clocks):
        return True
    try:
        swapped = [clock.replace(year=2000 + clock.day, day=clock.year % 100) for clock in clocks]
    except ValueError:
        return False
    return max(swapped) - min(swapped) < max(clocks) - min(clocks)


def _refuse_ambiguous(names: Sequence[str], times: Sequence[NamedTime]) -> None:
    def of_format(name_format: NameFormat) -> dict[str, datetime]:
        return {n: t.clock for n, t in zip(names, times, strict=True) if t.format is name_format}

    if (zoom := of_format(_ZOOM)) and _may_be_day_first(list(zoom.values())):
        raise DataError(
            f"The dates in {some(list(zoom), 3)} may have the day or the year first. "
            f"{_PATTERN_HINT}"
        )
    if (numbers := list(of_format(_OLD_AUDIOMOTH))) and all(map(str.isdigit, numbers)):
        raise DataError(
            f"The names {some(numbers, 3)} may be serial numbers or an AudioMoth's hexadecimal "
            "times. If they are times, give --name-pattern %x; if not, count --by file."
        )


def read_names(paths: Sequence[str], pattern: str | None = None) -> list[NamedTime]:
    """The time in each path's name. A `pattern` with slashes takes in that many folders too."""
    formats = [_user_format(pattern)] if pattern else _KNOWN
    depth = (pattern or "").count("/") + 1
    # A pattern that ends with the extension is as natural as one that does not.
    keeps_extension = bool(re.search(r"\.[A-Za-z]\w{1,3}$", pattern or ""))
    files = (
        PurePath(path) if keeps_extension else PurePath(path).with_suffix("") for path in paths
    )
    names = [as_text("/".join(file.parts[-depth:])) for file in files]
    times: list[NamedTime] = []
    faults: dict[str, list[str]] = {}
    for path, name in zip(paths, names, strict=True):
        try:
            times.append(_read_name(name, formats))
        except ValueError as fault:
            faults.setdefault(str(fault), []).append(as_text(PurePath(path).name))
    if faults:
        listing = (f"These names hold {fault}: {some(own, 3)}." for fault, own in faults.items())
        raise DataError(f"{' '.join(listing)} {_PATTERN_HINT}")
    _refuse_ambiguous(names, times)
    return times
