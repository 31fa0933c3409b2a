"""From cells to events. Timelines and streams both come through here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lscnet_jax.tasks.cells import Cells
from lscnet_jax.tasks.decision import DecisionRule


class Event(NamedTuple):
    start_s: float
    end_s: float
    label: str
    probability: float
    """The highest among the event's cells."""


class EventFinder:
    """An event is a run of cells in which a class passes its threshold, with short gaps closed."""

    def __init__(self, rule: DecisionRule, classes: Sequence[str]) -> None:
        self._rule, self._classes = rule, classes
        self._open: dict[int, Event] = {}

    @property
    def open_events(self) -> list[Event]:
        return sorted(self._open.values())

    def _is_over(self, event: Event, at_s: float) -> bool:
        return at_s - event.end_s > self._rule.bridged_gap_s

    def push(self, cells: Cells) -> list[Event]:
        """The events that are known to have ended, once these next cells are heard."""
        if not len(cells.start_s):
            return []
        start_s, end_s, ended = cells.start_s.round(3).tolist(), cells.end_s.round(3).tolist(), []
        is_active = cells.scores >= self._rule.thresholds_of_events
        labels, edges = np.nonzero(np.diff(is_active.T, prepend=False, append=False))
        for label, first, stop in np.stack([labels[::2], edges[::2], edges[1::2]], 1).tolist():
            best = float(cells.probabilities[first:stop, label].max())
            event = Event(start_s[first], end_s[stop - 1], self._classes[int(label)], best)
            if (earlier := self._open.get(label)) and self._is_over(earlier, event.start_s):
                ended.append(earlier)
            elif earlier:
                event = earlier._replace(
                    end_s=event.end_s, probability=max(best, earlier.probability)
                )
            self._open[label] = event
        over = [label for label, event in self._open.items() if self._is_over(event, end_s[-1])]
        return sorted([*ended, *map(self._open.pop, over)])

    def close(self) -> list[Event]:
        ended, self._open = self.open_events, {}
        return ended


def events_of(rule: DecisionRule, classes: Sequence[str], cells: Cells) -> list[Event]:
    finder = EventFinder(rule, classes)
    return sorted([*finder.push(cells), *finder.close()])
