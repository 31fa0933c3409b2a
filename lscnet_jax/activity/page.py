"""A summary as one self-contained page."""

from collections.abc import Iterable

import numpy as np

from lscnet_jax.activity.charts import charts_of
from lscnet_jax.activity.tallies import HOUR_S, Activity, Tally
from lscnet_jax.reporting.pages import render
from lscnet_jax.reporting.tables import Table

_MOST_CHARTED_CLASSES = 12
_MOST_LISTED_ROWS = 1000


def _duration(seconds: float) -> str:
    if seconds >= HOUR_S:
        return f"{seconds / HOUR_S:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 60 else f"{seconds:.1f} s"


def _rate(events_per_hour: float) -> str:
    if np.isnan(events_per_hour):
        return "unknown"
    return f"{events_per_hour:,.0f}" if events_per_hour >= 100 else f"{events_per_hour:.3g}"


def _totals_table(heading: str, totals: Iterable[tuple[str, Tally]]) -> Table:
    """A row for each place, over all classes."""
    rows = [
        (name, "missing", "", "")
        if total.is_missing
        else (
            name,
            _duration(total.recorded_s[0]) if total.recorded_s[0] else "unknown",
            f"{total.events.sum():,}",
            _rate(total.events_per_hour.sum()),
        )
        for name, total in totals
    ]
    return Table((heading, "Recorded", "Events", "Per hour"), rows)


def summary_page(activity: Activity, name: str) -> str:
    total = activity.tally.total()
    commonest: list[int] = np.argsort(-total.events, kind="stable").tolist()
    class_rows = [
        (
            activity.classes[index],
            f"{total.events[index]:,}",
            _duration(total.event_s[index]),
            _rate(total.events_per_hour[index]),
        )
        for index in commonest
    ]
    listed = (
        (period, Tally(*(each[place] for each in activity.tally)))
        for place, period in enumerate(activity.periods[:_MOST_LISTED_ROWS])
    )
    missing = int(activity.tally.is_missing.sum())
    return render(
        "activity.html",
        name=name,
        activity=activity,
        headlines={
            "Events": f"{total.events.sum():,}",
            "Recorded": _duration(total.recorded_s[0]),
            "Per recorded hour": _rate(total.events_per_hour.sum()),
            f"{activity.by.title()}s missing": f"{missing:,} of {len(activity.periods):,}",
        },
        classes=Table(("Class", "Events", "Duration", "Per hour"), class_rows),
        recorders=_totals_table("Recorder", activity.recorders.items()),
        periods=_totals_table(activity.by.title(), listed),
        charts={
            activity.classes[index]: charts_of(activity, index)
            for index in commonest[:_MOST_CHARTED_CLASSES]
        },
    )
