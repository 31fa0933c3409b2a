"""One recording's events, with an overview of its probabilities in bounded memory."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from lscnet_jax.tasks.cells import Cells
from lscnet_jax.tasks.decision import DecisionRule
from lscnet_jax.tasks.events import Event, EventFinder

_MOST_ROWS = 8192


@dataclass(frozen=True)
class Timeline:
    path: str | None
    classes: list[str]
    edges_s: Float[np.ndarray, " rows+1"]
    probabilities: Float[np.ndarray, "rows classes"]
    """A row for each cell. In a long recording, a row holds the maxima of several."""
    peak_db: Float[np.ndarray, " rows"]
    events: list[Event]
    """In order of their starts. They may overlap."""


class TimelineMaker:
    def __init__(self, rule: DecisionRule, classes: list[str]) -> None:
        self._classes, self._finder = classes, EventFinder(rule, classes)
        self._events: list[Event] = []
        self._rows: list[Cells] = []
        self._count = 0

    def _thin(self) -> None:
        """Merge the rows into half as many at most, of about equal lengths."""
        rows = Cells.join(self._rows)
        marks_s = np.linspace(0, rows.start_s[-1], _MOST_ROWS // 2)
        firsts = np.unique(np.searchsorted(rows.start_s, marks_s))
        maxima = (np.maximum.reduceat(each, firsts) for each in rows[1:])
        self._rows, self._count = [Cells(rows.start_s[firsts], *maxima)], len(firsts)

    def add(self, cells: Cells) -> None:
        self._events += self._finder.push(cells)
        self._rows.append(cells)
        self._count += len(cells.start_s)
        if self._count > _MOST_ROWS:
            self._thin()

    def timeline(self, path: str | None) -> Timeline:
        rows, events = Cells.join(self._rows), sorted([*self._events, *self._finder.close()])
        edges_s = np.append(rows.start_s, rows.end_s[-1])
        return Timeline(path, self._classes, edges_s, rows.probabilities, rows.peak_db, events)
