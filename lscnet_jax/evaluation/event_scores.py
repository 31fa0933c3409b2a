"""Scoring detected events against annotated ones.

The segment-based and event-based measures are those of Mesaros, Heittola and Virtanen, "Metrics
for polyphonic sound event detection" (2016), as sed_eval computes them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, TypedDict

import numpy as np

from lscnet_jax.datasets.clips import in_order
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

SEGMENT_S = 1.0
COLLAR_S = 0.2
END_SHARE = 0.2
"""An end may be off by this share of the reference's length, where that exceeds the collar."""


class Timed(Protocol):
    @property
    def start_s(self) -> float: ...
    @property
    def end_s(self) -> float: ...
    @property
    def label(self) -> str: ...


class Rates(TypedDict):
    """Each is None where it would divide by zero."""

    precision: float | None
    recall: float | None
    f1: float | None
    error_rate: float | None


class Scores(TypedDict):
    segment: Rates
    event: Rates
    references: int
    estimates: int
    found: int
    """References that an estimate of their class overlaps."""
    false_alarms: int
    """Estimates that overlap no reference of their class."""
    false_alarms_per_hour: float


class EventScores(TypedDict):
    hours: float
    micro: Scores
    classes: dict[str, Scores]


class _Events(NamedTuple):
    """Many recordings' events as columns. Recordings and labels are numbers."""

    recording: np.ndarray
    label: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray


class _Tally(NamedTuple):
    """Counts of events or of active segments."""

    references: np.ndarray
    estimates: np.ndarray
    correct: np.ndarray
    """These three have a count for each class."""
    substitutions: int
    """Misses that coincide with an estimate of another class. Each such pair is one error."""

    def rates(self, label: int | None) -> Rates:
        """Of one class, or with None of all together."""
        references, estimates, correct = (_count(counts, label) for counts in self[:3])
        errors = references + estimates - 2 * correct - (self.substitutions if label is None else 0)
        return Rates(
            precision=_ratio(correct, estimates),
            recall=_ratio(correct, references),
            f1=_ratio(2 * correct, references + estimates),
            error_rate=_ratio(errors, references),
        )


def _count(by_class: np.ndarray, label: int | None) -> int:
    return int(by_class.sum() if label is None else by_class[label])


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _columns(
    events: Mapping[str, Sequence[Timed]], recordings: Sequence[str], classes: Sequence[str]
) -> _Events:
    numbers = {name: number for number, name in enumerate(classes)}
    each = [events.get(name, ()) for name in recordings]
    flat = [event for own in each for event in own]
    return _Events(
        np.repeat(np.arange(len(each)), [len(own) for own in each]),
        np.array([numbers[event.label] for event in flat], np.int64),
        np.array([event.start_s for event in flat], np.float64),
        np.array([event.end_s for event in flat], np.float64),
    )


def _ranges(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(first, first + count)` for each pair, end to end."""
    return np.arange(counts.sum()) + np.repeat(firsts - np.cumsum(counts) + counts, counts)


def _within(group: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Keys that order by group and then by time, as NumPy orders complex numbers."""
    return group + 1j * time_s


def _active_cells(events: _Events, segments: np.ndarray) -> np.ndarray:
    """`label * all segments + segment`, once for each segment in which a class sounds."""
    origins = events.label * segments.sum() + (np.cumsum(segments) - segments)[events.recording]
    firsts, stops = (
        origins + np.clip(edge, 0, segments[events.recording]).astype(np.int64)
        for edge in (np.floor(events.start_s / SEGMENT_S), np.ceil(events.end_s / SEGMENT_S))
    )
    order = np.argsort(firsts)
    firsts, stops = firsts[order], stops[order]
    firsts[1:] = np.maximum(firsts[1:], np.maximum.accumulate(stops)[:-1])
    return _ranges(firsts, np.maximum(stops - firsts, 0))


def _tally_segments(
    reference: _Events, estimated: _Events, lengths_s: np.ndarray, class_count: int
) -> _Tally:
    segments = np.ceil(lengths_s / SEGMENT_S).astype(np.int64)
    total = segments.sum()
    true, said = _active_cells(reference, segments), _active_cells(estimated, segments)
    correct = np.intersect1d(true, said, assume_unique=True)
    by_segment = [np.bincount(cells % total, minlength=total) for cells in (true, said)]
    return _Tally(
        *(np.bincount(cells // total, minlength=class_count) for cells in (true, said, correct)),
        substitutions=int(np.minimum(*by_segment).sum()) - len(correct),
    )


def _close_pairs(reference: _Events, estimated: _Events) -> tuple[np.ndarray, np.ndarray]:
    """The references and estimates, of any classes, whose starts and ends agree."""
    starts = _within(estimated.recording, estimated.start_s)
    order = np.argsort(starts)
    reach_s = 1.001 * COLLAR_S  # So that rounding is left to the exact test below.
    firsts, stops = (
        np.searchsorted(starts[order], _within(reference.recording, reference.start_s + shift_s))
        for shift_s in (-reach_s, reach_s)
    )
    true = np.repeat(np.arange(len(firsts)), stops - firsts)
    said = order[_ranges(firsts, stops - firsts)]
    leeway_s = np.maximum(COLLAR_S, END_SHARE * (reference.end_s - reference.start_s))
    agree = (np.abs(reference.start_s[true] - estimated.start_s[said]) <= COLLAR_S) & (
        np.abs(reference.end_s[true] - estimated.end_s[said]) <= leeway_s[true]
    )
    return true[agree], said[agree]


def _count_substitutions(true: np.ndarray, said: np.ndarray) -> int:
    """Each reference in turn takes the first free estimate that it is paired with."""
    references, estimates = set(), set()
    for reference, estimate in sorted(zip(true.tolist(), said.tolist(), strict=True)):
        if reference not in references and estimate not in estimates:
            references.add(reference)
            estimates.add(estimate)
    return len(references)


def _tally_events(reference: _Events, estimated: _Events, class_count: int) -> _Tally:
    from scipy.sparse import csr_array  # Every command loads this module, and few need SciPy.
    from scipy.sparse.csgraph import maximum_bipartite_matching

    true, said = _close_pairs(reference, estimated)
    alike = reference.label[true] == estimated.label[said]
    shape = (len(reference.label), len(estimated.label))
    graph = csr_array((np.ones(alike.sum(), bool), (true[alike], said[alike])), shape)
    partners = maximum_bipartite_matching(graph, perm_type="column")
    left_over = (partners[true] < 0) & ~np.isin(said, partners)
    labels = (reference.label, estimated.label, reference.label[partners >= 0])
    return _Tally(
        *(np.bincount(own, minlength=class_count) for own in labels),
        substitutions=_count_substitutions(true[left_over], said[left_over]),
    )


def _count_overlapped(events: _Events, others: _Events, class_count: int) -> np.ndarray:
    """For each class, how many `events` share time with one of `others` of that class."""

    def edges(own: _Events) -> tuple[np.ndarray, np.ndarray]:
        group = own.recording * class_count + own.label
        end_s = np.maximum(own.end_s, np.nextafter(own.start_s, np.inf))  # Points count too.
        return _within(group, own.start_s), _within(group, end_s)

    starts, ends = edges(events)
    other_starts, other_ends = map(np.sort, edges(others))
    begun, over = np.searchsorted(other_starts, ends), np.searchsorted(other_ends, starts, "right")
    return np.bincount(events.label[begun > over], minlength=class_count)


def score_events(
    reference: Mapping[str, Sequence[Timed]],
    estimated: Mapping[str, Sequence[Timed]],
    lengths_s: Mapping[str, float],
) -> EventScores:
    """Score all recordings of `lengths_s`. One that a mapping of events leaves out has none."""
    if unknown := sorted({*reference, *estimated} - set(lengths_s)):
        raise DataError(f"These recordings have events and no length: {some(unknown)}.")
    hours = sum(lengths_s.values()) / 3600
    if not hours:
        raise DataError("There is no audio to score events in.")
    lists = (*reference.values(), *estimated.values())
    classes = in_order(event.label for own in lists for event in own)
    true, said = (_columns(own, list(lengths_s), classes) for own in (reference, estimated))

    segments = _tally_segments(true, said, np.array(list(lengths_s.values())), len(classes))
    events = _tally_events(true, said, len(classes))
    found = _count_overlapped(true, said, len(classes))
    false_alarms = events.estimates - _count_overlapped(said, true, len(classes))

    def scores(label: int | None) -> Scores:
        return Scores(
            segment=segments.rates(label),
            event=events.rates(label),
            references=_count(events.references, label),
            estimates=_count(events.estimates, label),
            found=_count(found, label),
            false_alarms=_count(false_alarms, label),
            false_alarms_per_hour=_count(false_alarms, label) / hours,
        )

    by_class = {name: scores(label) for label, name in enumerate(classes)}
    return EventScores(hours=hours, micro=scores(None), classes=by_class)
