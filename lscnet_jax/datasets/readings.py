"""Whether a table's timed rows are events, or segments that were chosen as clips.

Events make all other time background, which is wrong unless every sound was marked. So rows are
segments unless they could not be learned as such.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from lscnet_jax.datasets.clips import is_background
from lscnet_jax.datasets.labels import Meaning
from lscnet_jax.datasets.rows import Row

_ROUNDING_S = 0.1
_LEAST_WINDOWS, _SLIDING_SHARE = 10, 0.6


def overlapping(rows: Sequence[Row], meanings: Sequence[Meaning]) -> list[Row]:
    """The rows that begin within one of another class, by more than rounding explains."""
    spans = defaultdict(set)
    for row, meaning in zip(rows, meanings, strict=True):
        if row.end_s is not None and meaning.labels:
            spans[row.path, row.start_s, row.end_s].update(meaning.labels)
    found, furthest = set(), {}
    for (path, start_s, end_s), labels in sorted(spans.items()):
        earlier_start_s, reach_s, earlier = furthest.get(path, (0.0, 0.0, labels))
        shorter_s = min(end_s - start_s, reach_s - earlier_start_s)
        overlap_s = round(min(end_s, reach_s) - start_s, 6)
        if labels != earlier and overlap_s > min(_ROUNDING_S, shorter_s / 2):
            found.add((path, start_s, end_s))
        if end_s > reach_s:
            furthest[path] = (start_s, end_s, labels)
    return [row for row in rows if (row.path, row.start_s, row.end_s) in found]


def _were_chosen_as_clips(rows: Sequence[Row], meanings: Sequence[Meaning]) -> bool:
    if any(each.absent or any(map(is_background, each.labels)) for each in set(meanings)):
        return True
    if len({(row.path, row.fold, row.group) for row in rows}) > len({row.path for row in rows}):
        return True
    spans = sorted({(row.path, row.start_s, row.end_s or 0.0) for row in rows})
    sliding = sum(a[0] == b[0] and b[1] < a[2] for a, b in itertools.pairwise(spans))
    lengths_s = {round(end_s - start_s, 3) for _, start_s, end_s in spans}
    return len(lengths_s) == 1 and sliding >= max(_LEAST_WINDOWS, _SLIDING_SHARE * len(spans))


def why_not_segments(rows: Sequence[Row], meanings: Sequence[Meaning]) -> str:
    """What makes the rows events, if anything does."""
    if all(row.end_s is None for row in rows) or _were_chosen_as_clips(rows, meanings):
        return ""
    if overlaps := overlapping(rows, meanings):
        return f"rows of different classes overlap, as at {overlaps[0].where}"
    if len({row.path for row in rows}) == 1:
        return "all rows lie in one recording"
    if len({label for each in set(meanings) for label in each.labels}) == 1:
        return "all rows have one class"
    return ""
