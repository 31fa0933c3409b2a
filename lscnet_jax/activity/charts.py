"""One class's events per recorded hour, as small charts. Grey is time with no recording."""

from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator

from lscnet_jax.activity.tallies import Activity, Tally
from lscnet_jax.reporting import figures

_INK, _MISSING = "#1f5faa", "#d9dce1"
_RATE = "Events per recorded hour"
_MOST_BARS = 400


class Chart(NamedTuple):
    description: str
    address: str


def _merged(tally: Tally, starts: np.ndarray) -> Tally:
    return Tally(*(np.add.reduceat(each, starts) for each in tally))


def _as_days(activity: Activity) -> Tally:
    """An hourly tally as whole days of 24 hours."""
    before = int(activity.periods[0].partition("T")[2][:2])
    after = -(before + len(activity.periods)) % 24
    padded = (np.pad(each, ((before, after), (0, 0))) for each in activity.tally)
    return Tally(*(each.reshape(-1, 24, each.shape[1]) for each in padded))


def _day_edges(activity: Activity, days: int) -> np.ndarray:
    """Midway between dates, so that each day's mark is centred on its label."""
    return (
        date2num(np.datetime64(activity.periods[0].partition("T")[0])) + np.arange(days + 1) - 0.5
    )


def _label_dates(axes: Axes, edges: np.ndarray) -> None:
    is_short = edges[-1] - edges[0] <= 6  # The automatic choice would label hours.
    locator = MaxNLocator(integer=True, min_n_ticks=1) if is_short else AutoDateLocator(maxticks=7)
    days = ["%Y", "%b %Y", *["%d %b"] * 4]
    formatter = ConciseDateFormatter(locator, formats=days, zero_formats=days, show_offset=False)
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)


def _bars(axes: Axes, edges: np.ndarray, rates: np.ndarray) -> None:
    top = 1.08 * np.nanmax(rates, initial=0) or 1
    axes.stairs(np.isnan(rates) * top, edges, fill=True, color=_MISSING, linewidth=0)
    axes.stairs(np.nan_to_num(rates), edges, fill=True, color=_INK, linewidth=0)
    if len(rates) <= 62:
        axes.vlines(edges, 0, top, color="white", linewidth=1)
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, top), ylabel=_RATE)


def _draw_periods(axes: Axes, activity: Activity, class_index: int) -> None:
    count = len(activity.periods)
    starts = np.arange(0, count, step := -(-count // _MOST_BARS))
    edges = np.arange(count + 1) + 0.5 if activity.by == "file" else _day_edges(activity, count)
    rates = _merged(activity.tally, starts).events_per_hour[:, class_index]
    _bars(axes, edges[[*starts, count]], rates)
    merged = f" ({step} to a bar)" if step > 1 else ""
    if activity.by == "file":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set_xlabel(f"Files, in order of path{merged}")
    else:
        _label_dates(axes, edges)
        axes.set_xlabel(f"Days{merged}")


def _draw_calendar(axes: Axes, activity: Activity, class_index: int) -> None:
    rates = _as_days(activity).events_per_hour[..., class_index]
    edges = _day_edges(activity, len(rates))
    image = axes.imshow(
        rates.T,
        origin="lower",
        aspect="auto",
        interpolation="none",
        extent=(edges[0], edges[-1], 0, 24),
        cmap=matplotlib.colormaps["YlGnBu"].with_extremes(bad=_MISSING),
        clim=(0, np.nanmax(rates, initial=0) or 1),
    )
    axes.set(yticks=range(0, 25, 6), ylabel="Hour of the day", xlabel="Days")
    _label_dates(axes, edges)
    axes.figure.colorbar(image, ax=axes, label=_RATE, pad=0.02)


def _draw_hours(axes: Axes, activity: Activity, class_index: int) -> None:
    _bars(axes, np.arange(25), _as_days(activity).total().events_per_hour[:, class_index])
    axes.set(xticks=range(0, 25, 3), xlabel="Hour of the day, over all days")


_DRAWINGS = {
    "file": {"by file": _draw_periods},
    "day": {"by day": _draw_periods},
    "hour": {"by day and hour": _draw_calendar, "by hour of the day": _draw_hours},
}


def charts_of(activity: Activity, class_index: int) -> list[Chart]:
    charts = []
    for subject, draw in _DRAWINGS[activity.by].items():
        with figures.new_figure(4.6, 2.3) as figure:
            draw(figure.subplots(), activity, class_index)
            address = figures.data_address(figures.encoded(figure, "svg"))
        charts.append(Chart(f"{_RATE} of {activity.classes[class_index]}, {subject}", address))
    return charts
