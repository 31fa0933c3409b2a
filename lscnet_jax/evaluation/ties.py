"""What ties a data set's clips together, told for its report."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

from lscnet_jax.store.catalog import Entry

_EXAMPLE_CLIPS = 3


class Tie(TypedDict):
    """All the sets of clips that one reason ties together."""

    reason: str
    sets: int
    clips: int
    sets_across_folds: int
    example: list[str]
    """The first clips of a set, and of one that spans folds if any does."""


def describe_ties(entries: Sequence[Entry]) -> list[Tie]:
    by_reason: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        for reason, key in entry.ties_by_reason.items():
            by_reason[reason][key].append(entry)
    ties = []
    for reason, by_key in sorted(by_reason.items()):
        if sets := [own for own in by_key.values() if len(own) > 1]:
            across = [own for own in sets if len({entry.fold for entry in own}) > 1]
            example = [entry.id for entry in (across or sets)[0][:_EXAMPLE_CLIPS]]
            ties.append(
                Tie(
                    reason=reason,
                    sets=len(sets),
                    clips=sum(map(len, sets)),
                    sets_across_folds=len(across),
                    example=example,
                )
            )
    return ties
