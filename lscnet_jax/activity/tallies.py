"""What a summary holds, and its table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lscnet_jax.reporting.tables import Cell, Table

By = Literal["file", "hour", "day"]
HOUR_S, DAY_S = 3600, 86400


class Tally(NamedTuple):
    """Sums for some places, such as files or hours. They add up along any axis of places."""

    recorded_s: Float[np.ndarray, "*places 1"]
    events: Int[np.ndarray, "*places classes"]
    event_s: Float[np.ndarray, "*places classes"]
    timed_events: Int[np.ndarray, "*places classes"]
    """Those in recordings of known length, which alone can enter a rate."""

    def total(self) -> Tally:
        """The sums over the first axis of places."""
        return Tally(*(each.sum(axis=0) for each in self))

    @property
    def events_per_hour(self) -> Float[np.ndarray, "*places classes"]:
        """NaN where nothing was recorded."""
        return self.timed_events * HOUR_S / np.where(self.recorded_s > 0, self.recorded_s, np.nan)

    @property
    def is_missing(self) -> Bool[np.ndarray, "*places"]:
        return (self.recorded_s[..., 0] == 0) & ~self.events.any(axis=-1)


@dataclass(frozen=True)
class Activity:
    by: By
    classes: list[str]
    periods: list[str]
    """The paths, or the hours or days in ISO 8601, with none left out from first to last."""
    tally: Tally
    """For each period."""
    recorders: dict[str, Tally]
    """Each recorder's totals. Empty by file."""
    recorder_periods: dict[str, Tally]
    """Each recorder's tally for each period, if that was asked for."""
    notes: list[str]
    failed: dict[str, str]
    """Recordings that add no recorded time, each with the cause."""

    def _rows(self, tally: Tally, *lead: str) -> list[Sequence[Cell]]:
        # A table with no class still says what was recorded.
        classes = self.classes or [""]
        events, event_s, rates = (
            (each if self.classes else np.zeros_like(tally.recorded_s, each.dtype)).tolist()
            for each in (tally.events, tally.event_s.round(3), tally.events_per_hour.round(4))
        )
        recorded = zip(tally.recorded_s[:, 0].round(3).tolist(), tally.is_missing, strict=True)
        rows: list[Sequence[Cell]] = []
        for place, (recorded_s, is_missing) in enumerate(recorded):
            cells = zip(classes, events[place], event_s[place], rates[place], strict=True)
            for label, count, seconds, rate in cells:
                counted = ("", "") if is_missing else (count, seconds)
                rated = (recorded_s, rate) if recorded_s else ("", "")
                rows.append((*lead, self.periods[place], label, *counted, *rated))
        return rows

    def table(self) -> Table:
        """A row for each period and class. Where nothing was recorded, the cells are empty."""
        period = "path" if self.by == "file" else self.by
        header = (period, "label", "events", "event_seconds", "recorded_seconds", "events_per_hour")
        if not self.recorder_periods:
            return Table(header, self._rows(self.tally))
        rows = [row for name, own in self.recorder_periods.items() for row in self._rows(own, name)]
        return Table(("recorder", *header), rows)
