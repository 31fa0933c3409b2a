"""Cross-validation folds: making them without leaks, and finding the leaks in given ones."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

FOLDS = 5


def linked(keys: Sequence[Sequence[Hashable]]) -> list[list[int]]:
    """The clips, in sets that chains of shared keys tie together."""
    parent = list(range(len(keys)))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    first: dict[Hashable, int] = {}
    for i, own in enumerate(keys):
        for key in own:
            a, b = sorted((root(i), root(first.setdefault(key, i))))
            parent[b] = a
    sets = defaultdict(list)
    for i in range(len(keys)):
        sets[root(i)].append(i)
    return list(sets.values())


def make_folds(
    labels: Sequence[Sequence[int]], keys: Sequence[Sequence[str]], count: int = FOLDS
) -> list[str]:
    """Up to `count` stratified folds that never part two clips with a key in common.

    Sets of linked clips are dealt out, largest first, each to the fold that has least of its
    classes, where a rare class weighs most. Clips without labels are spread as a class is. Ties are
    broken by the clips' first keys, which should be hashes of their audio.
    """
    sets = linked(keys)
    no_label = 1 + max((label for own in labels for label in own), default=-1)
    labels = [own if len(own) else (no_label,) for own in labels]
    totals = np.bincount([label for own in labels for label in own])
    has_several = any(len(own) > 1 for own in labels)

    def turn(clips: list[int]) -> tuple[int, int, str]:
        # Rare classes go first, before the common ones that come with them fill the folds.
        rarest = min(totals[label] for i in clips for label in labels[i]) if has_several else 0
        return -len(clips), rarest, min(key for i in clips for key in keys[i][:1] or [""])

    held = np.zeros((min(count, len(sets)), len(totals)))
    sizes = np.zeros(len(held))
    folds = [""] * len(labels)
    for clips in sorted(sets, key=turn):
        counts = Counter(label for i in clips for label in labels[i])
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
