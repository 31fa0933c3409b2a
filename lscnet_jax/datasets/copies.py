"""Finding the recordings that hold the same stretch of sound, from their sketches.

Similar codes are found by sorting, so the time grows as n log n. Each such pair of landmarks
proposes how two recordings line up, and all their other landmarks then vote on it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from lscnet_jax.audio.sketch import LANDMARK, landmarks_of

_ROTATIONS = range(0, 64, 8)
_PROPOSING_BITS, _VOTING_BITS = 12, 18  # Of 64 that may differ; by chance, 32 do.
_TOLERANCE_MS = 1
_LEAST_VOTES, _LEAST_SHARE = 4, 0.3
_PAIRS_AT_ONCE, _VOTES_AT_ONCE = 2**15, 2**20
_TIMELINE_MS = 2**34  # Room for a recording and for any shift of another, on either side.


class _Index(NamedTuple):
    """Many recordings' landmarks, in order on one timeline where each recording has a stretch."""

    codes: np.ndarray
    times_ms: np.ndarray
    bounds: np.ndarray
    """Where each recording's landmarks begin, and their count last."""

    @classmethod
    def of(cls, sketches: Sequence[str]) -> Self:
        each = [landmarks_of(sketch).tobytes() for sketch in sketches]
        landmarks = np.frombuffer(b"".join(each), LANDMARK)
        counts = [len(own) // LANDMARK.itemsize for own in each]
        origins_ms = np.repeat(np.arange(len(each)) * _TIMELINE_MS, counts)
        times_ms = origins_ms + landmarks["time_ms"]
        return cls(landmarks["code"].copy(), times_ms, np.cumsum([0, *counts]))

    def owners(self, landmarks: np.ndarray) -> np.ndarray:
        return self.times_ms[landmarks] // _TIMELINE_MS


def _similar(ours: _Index, theirs: _Index) -> Iterator[np.ndarray]:
    """Pairs of landmarks with nearly the same code: neighbours, when sorted from some bit on.

    A pair is one number: ours times the count of theirs, plus theirs.
    """

    def in_order(codes: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
        rotated = (codes << bits) | (codes >> (-bits % 64))
        order = np.argsort(rotated, kind="stable")
        return order, rotated[order]

    for bits in _ROTATIONS:
        our_order, our_codes = in_order(ours.codes, bits)
        if theirs is ours:
            their_order, their_codes = our_order, our_codes
            places, steps = np.arange(len(our_codes)), (1, 2)
        else:
            their_order, their_codes = in_order(theirs.codes, bits)
            places, steps = np.searchsorted(their_codes, our_codes), (-2, -1, 0, 1)
        for step in steps:
            near = np.clip(places + step, 0, len(their_codes) - 1)
            alike = np.bitwise_count(our_codes ^ their_codes[near]) <= _PROPOSING_BITS
            yield our_order[alike] * len(their_codes) + their_order[near[alike]]


def _proposals(ours: _Index, theirs: _Index) -> Iterator[np.ndarray]:
    """Rows of one of our recordings, one of theirs, and the shift that would line them up.

    They come for a few of our recordings at a time, which sort quickly and in little memory.
    """
    pairs = np.sort(np.concatenate(list(_similar(ours, theirs))))
    firsts = np.unique(ours.bounds[ours.owners(pairs[::_PAIRS_AT_ONCE] // len(theirs.codes))])
    for some in np.split(pairs, np.searchsorted(pairs, firsts[1:] * len(theirs.codes))):
        our, their = np.divmod(some, len(theirs.codes))
        shifts_ms = theirs.times_ms[their] - ours.times_ms[our]
        rows = np.stack([ours.owners(our), theirs.owners(their), shifts_ms], 1)
        rows = rows[rows[:, 0] != rows[:, 1]] if theirs is ours else rows
        rows = rows[np.lexsort(rows.T[::-1])]  # `np.unique` sorts rows ten times more slowly.
        yield rows[np.diff(rows, axis=0, prepend=-1).any(axis=1)]


def _overlap(ours: _Index, theirs: _Index, proposals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of our landmarks within the span of theirs, and how many there are."""
    _, their, shifts_ms = proposals.T
    first_ms = theirs.times_ms[theirs.bounds[their]] - shifts_ms - _TOLERANCE_MS
    last_ms = theirs.times_ms[theirs.bounds[their + 1] - 1] - shifts_ms + _TOLERANCE_MS
    starts = np.searchsorted(ours.times_ms, first_ms)
    return starts, np.searchsorted(ours.times_ms, last_ms, "right") - starts


def _votes(ours: _Index, theirs: _Index, proposals: np.ndarray) -> np.ndarray:
    """For each proposal, how many of our landmarks meet one of theirs with a like code."""
    starts, counts = _overlap(ours, theirs, proposals)
    rows = np.repeat(np.arange(len(proposals)), counts)
    voters = np.arange(len(rows)) + (starts - np.cumsum(counts) + counts)[rows]
    expected_ms = ours.times_ms[voters] + proposals[rows, 2]
    met = np.searchsorted(theirs.times_ms, expected_ms - _TOLERANCE_MS)
    agrees = (theirs.times_ms[met] <= expected_ms + _TOLERANCE_MS) & (
        np.bitwise_count(ours.codes[voters] ^ theirs.codes[met]) <= _VOTING_BITS
    )
    return np.bincount(rows[agrees], minlength=len(proposals))


def _confirmed(ours: _Index, theirs: _Index, proposals: np.ndarray) -> list[tuple[int, int]]:
    our_counts = _overlap(ours, theirs, proposals)[1]
    their_counts = _overlap(theirs, ours, proposals[:, [1, 0, 2]] * [[1, 1, -1]])[1]
    cuts = np.flatnonzero(np.diff(np.cumsum(our_counts) // _VOTES_AT_ONCE)) + 1
    votes = np.concatenate([_votes(ours, theirs, some) for some in np.split(proposals, cuts)])
    # A share of the overlap, so that a beep which begins every recording ties none of them.
    needed = np.maximum(_LEAST_VOTES, _LEAST_SHARE * np.minimum(our_counts, their_counts))
    return sorted({(our, their) for our, their, _ in proposals[votes >= needed].tolist()})


def _matches(ours: _Index, theirs: _Index) -> list[tuple[int, int]]:
    if not len(ours.codes) or not len(theirs.codes):
        return []
    return [pair for some in _proposals(ours, theirs) for pair in _confirmed(ours, theirs, some)]


def find_copies(sketches: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of recordings that share sound. Of many copies, enough pairs to chain them together."""
    index = _Index.of(sketches)
    return _matches(index, index)


def find_known(sketches: Sequence[str], known: Sequence[str]) -> set[int]:
    """The recordings that share sound with any of the `known`."""
    return {our for our, _ in _matches(_Index.of(sketches), _Index.of(known))}
