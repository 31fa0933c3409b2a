"""Events and recorded time, added up by file or by a period of the clock."""

from datetime import UTC, datetime, timezone
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lscnet_jax.activity.schedule import Schedule
from lscnet_jax.activity.tallies import DAY_S, HOUR_S, Activity, By, Tally
from lscnet_jax.datasets.labels import as_text
from lscnet_jax.errors import DataError
from lscnet_jax.store.event_tables import EventTable
from lscnet_jax.system.progress import some

MAX_ROWS = 10_000_000


def _lengths_s(table: EventTable) -> np.ndarray:
    return np.array([row.seconds or 0 for row in table.recordings], float)


def _notes(table: EventTable) -> list[str]:
    if table.lists_every_recording:
        return []
    return [
        "There is no recordings.csv, so lengths come from the audio's headers. Files with no "
        "event are unknown: their time is shown as missing, and rates may be too high."
    ]


def _sums(places: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int]) -> np.ndarray:
    return np.bincount(places, weights, minlength=shape[0] * shape[1]).reshape(shape)


def _refuse_too_many(rows: int, of_what: str) -> None:
    if rows > MAX_ROWS:
        raise DataError(f"The summary would have {rows:,} rows, past {MAX_ROWS:,}: {of_what}.")


def count_by_file(table: EventTable) -> Activity:
    lengths_s, shape = _lengths_s(table), (len(table.recordings), len(table.classes))
    _refuse_too_many(shape[0] * shape[1], "count --by day, or fewer files at a time")
    cells = table.recording_index * shape[1] + table.class_index
    events = _sums(cells, None, shape)
    event_s = _sums(cells, table.end_s - table.start_s, shape)
    tally = Tally(lengths_s[:, None], events, event_s, events * (lengths_s[:, None] > 0))
    paths = [as_text(row.path) for row in table.recordings]
    return Activity("file", table.classes, paths, tally, {}, {}, _notes(table), table.failures)


class _Pieces(NamedTuple):
    """Stretches of time, cut where periods meet."""

    owner: Int[np.ndarray, " pieces"]
    period: Int[np.ndarray, " pieces"]
    seconds: Float[np.ndarray, " pieces"]
    is_first: Bool[np.ndarray, " pieces"]


def _cut(start_s: np.ndarray, end_s: np.ndarray, period_s: int) -> _Pieces:
    first = (start_s // period_s).astype(int)
    counts = np.maximum(np.ceil(end_s / period_s).astype(int) - first, 1)
    owner = np.repeat(np.arange(len(first)), counts)
    steps = np.arange(len(owner)) - np.repeat(counts.cumsum() - counts, counts)
    period = first[owner] + steps
    from_s = np.maximum(start_s[owner], period * period_s)
    to_s = np.minimum(end_s[owner], (period + 1) * period_s)
    return _Pieces(owner, period, to_s - from_s, steps == 0)


class _Placed(NamedTuple):
    """Recordings and events in periods, each piece with the recording that it is from."""

    recorded: _Pieces
    events: _Pieces
    class_index: Int[np.ndarray, " event_pieces"]
    is_timed: Bool[np.ndarray, " event_pieces"]

    def tally(
        self, recorded_places: np.ndarray, event_places: np.ndarray, shape: tuple[int, int]
    ) -> Tally:
        cells = event_places * shape[1] + self.class_index
        return Tally(
            _sums(recorded_places, self.recorded.seconds, (shape[0], 1)),
            _sums(cells[self.events.is_first], None, shape),
            _sums(cells, self.events.seconds, shape),
            _sums(cells[self.events.is_first & self.is_timed], None, shape),
        )


def _place(table: EventTable, schedule: Schedule, repeated_s: np.ndarray, period_s: int) -> _Placed:
    # Small numbers keep their milliseconds exact, so an event on the hour lies in that hour.
    origin_s = schedule.start_s.min() // period_s * period_s
    began_s, lengths_s = schedule.start_s - origin_s, _lengths_s(table)
    recorded = _cut(began_s + repeated_s, began_s + lengths_s, period_s)

    kept = table.start_s >= repeated_s[table.recording_index]
    files = table.recording_index[kept]
    is_timed = lengths_s[files] > 0
    # Rounding may put an event's last moment past its file, in a period with no recording.
    limit_s = np.where(is_timed, lengths_s[files], np.inf)
    start_s = np.minimum(table.start_s[kept], np.maximum(limit_s - 0.001, 0))
    end_s = np.minimum(table.end_s[kept], limit_s)
    events = _cut(began_s[files] + start_s, began_s[files] + end_s, period_s)
    return _Placed(
        recorded,
        events._replace(owner=files[events.owner]),
        table.class_index[kept][events.owner],
        is_timed[events.owner],
    )


def _period_names(first_s: float, count: int, by: By, zone: timezone | None) -> list[str]:
    first = datetime.fromtimestamp(first_s, UTC).replace(tzinfo=zone)
    if by == "day":
        return np.datetime_as_string(np.datetime64(first.date()) + np.arange(count)).tolist()
    hours = np.datetime64(first.replace(tzinfo=None), "h") + np.arange(count)
    offset = first.isoformat(timespec="seconds")[len("2000-01-01T00:00:00") :]
    return [f"{hour}:00{offset}" for hour in np.datetime_as_string(hours)]


def _overlap_notes(table: EventTable, repeated_s: np.ndarray) -> list[str]:
    if not len(overlapping := np.flatnonzero(repeated_s)):
        return []
    names = [as_text(table.recordings[index].path) for index in overlapping]
    dropped = int((table.start_s < repeated_s[table.recording_index]).sum())
    return [
        f"These overlap an earlier file of the same recorder: {some(names, 3)}. That time "
        f"({repeated_s.sum():,.1f} s) counts once, which leaves out {dropped:,} of the events."
    ]


def count_by_clock(
    table: EventTable, schedule: Schedule, by: By, *, per_recorder: bool = False
) -> Activity:
    """An event counts in the period where it starts. Its seconds are shared between periods."""
    period_s = HOUR_S if by == "hour" else DAY_S
    repeated_s = schedule.repeated_s(_lengths_s(table))
    placed = _place(table, schedule, repeated_s, period_s)
    periods = 1 + max(placed.recorded.period.max(), placed.events.period.max(initial=0))
    classes, recorders = len(table.classes), len(schedule.recorders)
    first, last = (table.recordings[f(schedule.start_s)].path for f in (np.argmin, np.argmax))
    _refuse_too_many(
        periods * max(classes, 1) * (recorders if per_recorder else 1),
        f"it runs from {as_text(first)} to {as_text(last)}. Check those names, or count --by day",
    )

    pieces = (placed.recorded, placed.events)
    in_period = [each.period for each in pieces]
    of_recorder = [schedule.recorder_index[each.owner] for each in pieces]
    totals = placed.tally(of_recorder[0], of_recorder[1], (recorders, classes))
    recorder_periods = {}
    if per_recorder:
        places = [own * periods + when for own, when in zip(of_recorder, in_period, strict=True)]
        stacked = placed.tally(places[0], places[1], (recorders * periods, classes))
        recorder_periods = {
            name: Tally(*(each[place * periods : (place + 1) * periods] for each in stacked))
            for place, name in enumerate(schedule.recorders)
        }

    return Activity(
        by,
        table.classes,
        _period_names(schedule.start_s.min(), periods, by, schedule.zone),
        placed.tally(in_period[0], in_period[1], (periods, classes)),
        {name: Tally(*(each[i] for each in totals)) for i, name in enumerate(schedule.recorders)},
        recorder_periods,
        [*_notes(table), *schedule.notes, *_overlap_notes(table, repeated_s)],
        table.failures,
    )
