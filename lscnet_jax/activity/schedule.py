"""When each recording began, on one clock, and which recorder made it."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timezone
from pathlib import PurePath

import numpy as np
from jaxtyping import Float, Int

from lscnet_jax.activity.names import NamedTime, parse_offset, read_names
from lscnet_jax.datasets.clips import natural_order
from lscnet_jax.datasets.labels import as_text
from lscnet_jax.errors import ConfigError

_EPOCH = datetime(1970, 1, 1)
_DATED_FOLDER = re.compile(r"20\d\d([-_.]?)[01]\d\1[0-3]\d|20\d\d-[01]\d")


@dataclass(frozen=True)
class Schedule:
    zone: timezone | None
    """Of the clock that results are shown on. None where nobody has said."""
    start_s: Float[np.ndarray, " recordings"]
    """Since that clock's midnight of 1 January 1970."""
    recorders: list[str]
    recorder_index: Int[np.ndarray, " recordings"]
    series: list[tuple[str, str, str]]
    """Equal for files whose paths differ only in the time and the extension."""
    notes: list[str]

    def repeated_s(self, lengths_s: np.ndarray) -> np.ndarray:
        """How much of each recording's start an earlier file of its series has covered."""
        repeated_s = np.zeros(len(lengths_s))
        covered_until_s: dict[tuple[str, str, str], float] = {}
        for index in np.lexsort((-lengths_s, self.start_s)):
            start_s, length_s = float(self.start_s[index]), float(lengths_s[index])
            until_s = covered_until_s.get(self.series[index], start_s)
            repeated_s[index] = min(max(until_s - start_s, 0), length_s)
            covered_until_s[self.series[index]] = max(until_s, start_s + length_s)
        return repeated_s


def _shown_zone(zones: Sequence[timezone | None], paths: Sequence[str]) -> timezone | None:
    """The clock to show where the user states none."""
    if len(set(zones)) == 1:
        return zones[0]
    if None not in zones:
        return UTC
    local = as_text(PurePath(paths[zones.index(None)]).name)
    raise ConfigError(
        f"Some names fix their time against UTC, and others, such as {local}, give only a local "
        "time. State its offset, as in --utc-offset=+02:00."
    )


def _recorder_names(paths: Sequence[str], times: Sequence[NamedTime]) -> list[str]:
    """A recorder is a folder and the rest of the name, without folders of days and counters."""
    parents = [PurePath(path).parent.parts for path in paths]
    folders = {p: [part for part in p if not _DATED_FOLDER.fullmatch(part)] for p in set(parents)}
    # The parts need not make a valid path, as `commonpath` would ask.
    shared = os.path.commonprefix(list(folders.values()))  # noqa: RUF071
    names = []
    for parent, time in zip(parents, times, strict=True):
        rest = (time.before, time.after if re.search(r"[^\W\d_]", time.after) else "")
        own = "_".join(filter(None, (part.strip("-_. ") for part in rest)))
        name = "/".join(filter(None, [*folders[parent][len(shared) :], own]))
        names.append(as_text(name or (shared[-1] if shared else "recorder")))
    return names


def read_schedule(
    paths: Sequence[str],
    *,
    utc_offset: str | float | None = None,
    names_utc_offset: str | float | None = None,
    name_pattern: str | None = None,
) -> Schedule:
    """Times from the names of `paths`. The options are those of `summary`."""
    shown, of_names = (
        None if o is None else parse_offset(o) for o in (utc_offset, names_utc_offset)
    )
    times = read_names(paths, name_pattern)
    zones = [t.own_zone or of_names or (UTC if t.format.is_utc else shown) for t in times]
    shown = shown or _shown_zone(zones, paths)
    start_s = [
        (time.clock - _EPOCH).total_seconds()
        + ((shown.utcoffset(None) - zone.utcoffset(None)).total_seconds() if shown and zone else 0)
        for time, zone in zip(times, zones, strict=True)
    ]

    readings = Counter(zip((time.format.description for time in times), zones, strict=True))
    notes = [
        f"{description[0].upper()}{description[1:]}: {count:,} read"
        + (f" as {zone}." if zone else ".")
        for (description, zone), count in readings.items()
    ]
    notes.append(f"Times are shown in {shown}." if shown else "Times are the recorders' own.")

    names = _recorder_names(paths, times)
    recorders = sorted(set(names), key=natural_order)
    places = {name: place for place, name in enumerate(recorders)}
    series = [
        (str(PurePath(path).parent), time.before, time.after)
        for path, time in zip(paths, times, strict=True)
    ]
    recorder_index = np.array([places[name] for name in names])
    return Schedule(shown, np.array(start_s), recorders, recorder_index, series, notes)
