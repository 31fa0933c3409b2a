"""A timeline as a CSV file, an Audacity label track and a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from etils import epath

from lscnet_jax.reporting import figures
from lscnet_jax.reporting.tables import Table, one_line
from lscnet_jax.store import outputs
from lscnet_jax.system.files import digest, write_whole
from lscnet_jax.tasks.events import Event
from lscnet_jax.tasks.timelines import Timeline

_MOST_COLUMNS = 1000
_MOST_ROWS = 25


def _audacity(events: Sequence[Event]) -> str:
    return "".join(f"{e.start_s:.3f}\t{e.end_s:.3f}\t{one_line(e.label)}\n" for e in events)


def _picture(timeline: Timeline) -> bytes:
    seconds = timeline.edges_s[-1]
    unit, scale = ("s", 1) if seconds < 300 else ("min", 60) if seconds < 18000 else ("h", 3600)
    # A column takes the maximum of its windows, so that a brief event stays visible.
    starts = np.arange(0, len(timeline.peak_db), -(-len(timeline.peak_db) // _MOST_COLUMNS))
    edges = np.append(timeline.edges_s[starts], seconds) / scale
    heat = np.maximum.reduceat(timeline.probabilities, starts)
    shown = np.sort(np.argsort(-heat.max(axis=0), kind="stable")[:_MOST_ROWS])
    with figures.new_figure(11, 2.2 + 0.24 * len(shown)) as figure:
        level, lanes = figure.subplots(2, sharex=True, height_ratios=[4, len(shown)])
        peaks = np.maximum.reduceat(timeline.peak_db, starts).clip(min=-90)
        level.stairs(peaks, edges, baseline=-90, fill=True, color="0.6")
        title = figures.short(Path(timeline.path or "").name, 90)
        level.set(title=title, ylabel="Level (dB)", ylim=(-90, 0))
        rows = np.arange(len(shown) + 1) - 0.5
        mesh = lanes.pcolormesh(edges, rows, heat[:, shown].T, cmap="Blues", vmin=0, vmax=1)
        for row, index in enumerate(shown):
            own = [event for event in timeline.events if event.label == timeline.classes[index]]
            lanes.hlines(
                [row] * len(own),
                [event.start_s / scale for event in own],
                [event.end_s / scale for event in own],
                color="darkorange",
                linewidth=2.5,
                capstyle="projecting",
            )
        lanes.set_yticks(range(len(shown)), [figures.short(timeline.classes[i]) for i in shown])
        label = f"Time ({unit}). Orange: events"
        lanes.set(xlabel=label, xlim=(0, edges[-1]), ylim=(rows[-1], rows[0]))
        figure.colorbar(mesh, ax=lanes, label="Probability", pad=0.01)
        return figures.encoded(figure, "png")


class TimelineFiles(NamedTuple):
    """Where one recording's timeline goes."""

    table: epath.Path
    label_track: epath.Path
    picture: epath.Path

    @classmethod
    def of(cls, recording: str, folder: epath.Path) -> Self:
        # Recorders reuse names from folder to folder, and one file's must not replace another's.
        name = f"{Path(recording).stem[:100]}-{digest(str(Path(recording).resolve()))[:6]}"
        return cls(*(folder / f"{name}.{suffix}" for suffix in ("csv", "txt", "png")))

    def refuse_foreign(self) -> None:
        outputs.refuse_foreign(self.table, outputs.is_event_table)
        outputs.refuse_foreign(self.label_track, outputs.is_label_track)
        outputs.refuse_foreign(self.picture, outputs.is_timeline_picture)

    def write(self, timeline: Timeline) -> None:
        events = timeline.events
        rows = [event._replace(probability=round(event.probability, 4)) for event in events]
        write_whole(self.table, Table(Event._fields, rows).csv())
        write_whole(self.label_track, _audacity(events))
        write_whole(self.picture, _picture(timeline))
