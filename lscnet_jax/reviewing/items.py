"""What a review asks about: a sample of a timeline's events, or a run's doubted labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lscnet_jax.store.event_tables import EventTable

_MOST_BANDS = 4
_LEAST_PER_BAND = 4


class Item(NamedTuple):
    """One question: is this stretch of this file a `label`?"""

    path: str
    start_s: float
    end_s: float | None
    """None for the end of the file."""
    label: str
    probability: float
    """The model's, for `label`."""
    stratum: int | None = None
    """Of an event, the index of the stratum that it was drawn from."""
    doubt: str | None = None
    """Of a labelled clip, why it is shown."""
    guess: str | None = None
    """Of a clip with one label, the class that the model chose instead."""
    guess_probability: float = 0


class Stratum(NamedTuple):
    """The events of one class in one band of scores."""

    label: str
    events: int


@dataclass(frozen=True)
class Selection:
    name: str
    classes: list[str]
    items: list[Item]
    candidates: int
    """How many events or clips the items were chosen from."""
    strata: list[Stratum] | None = None
    """None for clips, which are no random sample and give no precision."""
    failed: dict[str, str] = field(default_factory=dict)


def even_shares(sizes: Sequence[int], total: int) -> list[int]:
    """Share out `total` equally. What a small group cannot take goes to the larger ones."""
    shares = [0] * len(sizes)
    for served, group in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[group] = min(sizes[group], total // (len(sizes) - served))
        total -= shares[group]
    return shares


def _groups(members: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    """The members that share a key, for each key that occurs."""
    order = np.argsort(keys, kind="stable")
    return np.split(members[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _score_bands(events: np.ndarray, scores: np.ndarray, share: int) -> list[np.ndarray]:
    """Bands of equal width, so that rare scores are heard too."""
    count = min(max(share // _LEAST_PER_BAND, 1), _MOST_BANDS)
    inner_edges = np.linspace(scores.min(), scores.max(), count + 1)[1:-1]
    return _groups(events, np.searchsorted(inner_edges, scores))


def sample_events(
    table: EventTable, most: int, seed: int, unreadable: Collection[str]
) -> Selection:
    """Up to `most` events: equally many of each class, and within it of each band of scores.

    Within a band they are drawn at random, and all are shuffled, so whatever part of them is
    reviewed in order is a stratified random sample too.
    """
    rng = np.random.default_rng(seed)
    is_readable = np.array([row.path not in unreadable for row in table.recordings], bool)
    usable = np.flatnonzero(is_readable[table.recording_index])
    by_class = _groups(usable, table.class_index[usable])
    items, strata = [], []
    for events, share in zip(by_class, even_shares([*map(len, by_class)], most), strict=True):
        bands = _score_bands(events, table.probability[events], share)
        for band, count in zip(bands, even_shares([*map(len, bands)], share), strict=True):
            drawn = rng.choice(band, count, replace=False)
            items += [Item(*table.row(index), stratum=len(strata)) for index in drawn]
            strata.append(Stratum(table.classes[table.class_index[band[0]]], len(band)))
    shuffled = [items[index] for index in rng.permutation(len(items))]
    return Selection(table.name, table.classes, shuffled, len(usable), strata)
