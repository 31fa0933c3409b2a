"""Cross-validation folds: making them without leaks, and finding the leaks in given ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

FOLDS = 5


def linked(keys: Sequence[Sequence[str]]) -> list[list[int]]:
    """The clips, in sets that chains of shared keys tie together."""
    parent = list(range(len(keys)))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    first: dict[str, int] = {}
    for i, own in enumerate(keys):
        for key in own:
            a, b = sorted((root(i), root(first.setdefault(key, i))))
            parent[b] = a
    sets = defaultdict(list)
    for i in range(len(keys)):
        sets[root(i)].append(i)
    return list(sets.values())


def make_folds(labels: Sequence[int], keys: Sequence[Sequence[str]]) -> list[str]:
    """Up to five stratified folds that never part two clips with a key in common.

    Sets of linked clips are dealt out, largest first, each to the fold that has least of its
    classes. Ties are broken by the clips' first keys, which should be hashes of their audio.
    """
    sets = linked(keys)
    totals = np.bincount(labels)
    held = np.zeros((min(FOLDS, len(sets)), len(totals)))
    sizes = np.zeros(len(held))
    folds = [""] * len(labels)
    for clips in sorted(
        sets, key=lambda c: (-len(c), min(key for i in c for key in keys[i][:1] or [""]))
    ):
        counts = Counter(labels[i] for i in clips)
        crowding = np.sum([held[:, c] * n / totals[c] ** 2 for c, n in counts.items()], axis=0)
        fold = np.lexsort((sizes, crowding))[0]
        held[fold, list(counts)] += list(counts.values())
        sizes[fold] += len(clips)
        for clip in clips:
            folds[clip] = str(fold + 1)
    return folds


def find_leaks(folds: Sequence[str], keys: Sequence[Sequence[str]]) -> list[list[int]]:
    """Each set of linked clips that lies in more than one fold."""
    return [clips for clips in linked(keys) if len({folds[i] for i in clips}) > 1]
