"""A detector's cells beside the annotations of the same audio, for scores and thresholds."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lscnet_jax.evaluation.event_scores import EventScores, Timed, score_events
from lscnet_jax.tasks.cells import Cells
from lscnet_jax.tasks.decision import DecisionRule
from lscnet_jax.tasks.events import events_of
from lscnet_jax.tasks.task import Probabilities, Truth
from lscnet_jax.tasks.thresholds import CANDIDATES, best_thresholds


class Heard(NamedTuple):
    """One annotated recording."""

    cells: Cells
    marked: Sequence[Timed]

    def by_second(self, classes: Sequence[str]) -> tuple[Probabilities, Truth]:
        """Each second's highest scores, and the classes that are marked in it."""
        seconds = np.arange(np.ceil(self.cells.end_s[-1]))
        firsts, scores = np.searchsorted(self.cells.end_s, seconds, side="right"), self.cells.scores
        lasts = np.searchsorted(self.cells.start_s, seconds + 1) - 1
        best = np.maximum(np.maximum.reduceat(scores, firsts), scores[lasts])
        truth, numbers = np.zeros(best.shape, np.int8), {name: i for i, name in enumerate(classes)}
        for event in self.marked:
            first = int(event.start_s)
            truth[first : max(int(np.ceil(event.end_s)), first + 1), numbers[event.label]] = 1
        return best, truth


def score_heard(
    heard: Sequence[Heard], rules: Sequence[DecisionRule], classes: Sequence[str]
) -> EventScores:
    """Each recording under its own rule."""
    named = {str(i): each for i, each in enumerate(heard)}
    return score_events(
        {name: each.marked for name, each in named.items()},
        {
            name: events_of(rule, classes, named[name].cells)
            for name, rule in zip(named, rules, strict=True)
        },
        {name: float(each.cells.end_s[-1]) for name, each in named.items()},
    )


def bridged_gap_s(heard: Sequence[Heard], window_s: float) -> float:
    """As long as the pauses that the annotations seldom take for the end of an event."""
    gaps_s = []
    for each in heard:
        ends_s: dict[str, float] = {}
        for event in sorted(each.marked, key=lambda event: event.start_s):
            if event.start_s > ends_s.get(event.label, np.inf):
                gaps_s.append(event.start_s - ends_s[event.label])
            ends_s[event.label] = max(event.end_s, ends_s.get(event.label, 0))
    return round(min(float(np.quantile(gaps_s, 0.1)) if gaps_s else np.inf, window_s) / 2, 3)


def for_best_f1(rule: DecisionRule, rows: Sequence[tuple[Probabilities, Truth]]) -> DecisionRule:
    """Over seconds or spans. A class with few marks stays near the threshold that it has."""
    scores, truth = map(np.concatenate, zip(*rows, strict=True))
    return dataclasses.replace(
        rule, event_thresholds=best_thresholds(scores, truth, rule.event_thresholds)
    )


def for_false_alarms(
    rule: DecisionRule, classes: Sequence[str], heard: Sequence[Heard], per_hour: float
) -> DecisionRule:
    """Thresholds that keep all false alarms together within a rate, and each class to its share."""
    detected = [name for i, name in enumerate(classes) if i != rule.background]
    lowest, is_falling = dict.fromkeys(classes, 1.0 + 1e-6), set(detected)
    # From above, since at a low threshold the false alarms merge into a few endless ones.
    for threshold in CANDIDATES[::-2].tolist():
        trial = tuple(threshold if name in is_falling else 2.0 for name in classes)
        rules = [dataclasses.replace(rule, event_thresholds=trial)] * len(heard)
        by_class = score_heard(heard, rules, classes)["classes"]
        for name in list(is_falling):
            if name in by_class and by_class[name]["false_alarms_per_hour"] > per_hour / len(
                detected
            ):
                is_falling.remove(name)
            else:
                lowest[name] = threshold
        if not is_falling or threshold < 0.05:
            break
    return dataclasses.replace(rule, event_thresholds=tuple(lowest.values()))
