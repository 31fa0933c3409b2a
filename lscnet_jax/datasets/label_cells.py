"""Each row's labels, from the label column and from any others that add to it."""

import re
from collections.abc import Sequence

from lscnet_jax.datasets.columns import Roles
from lscnet_jax.datasets.labels import pieces_of
from lscnet_jax.datasets.sheet import Column, heading_key, yes_or_no

_MORE_LABELS = re.compile(
    r"(second|secondary|other|additional|extra)(label|class|species|tag)(s|es)?"
    r"|(label|class|species|tag|category)([2-9]|b)"
)
_NOTHING = {"", "na", "nan", "none", "null"}


def _adds_labels(column: Column, labels: Sequence[str], classes: set[str]) -> bool:
    """Whether a column gives clips further labels: `label2`, or a class's own one-hot column."""
    pairs = zip(column.cells, labels, strict=True)
    if _MORE_LABELS.fullmatch(column.key):
        return any(
            heading_key(cell) not in _NOTHING | {heading_key(own)} for cell, own in set(pairs)
        )
    if not column.key or column.key not in classes:
        return False
    return any(yes_or_no(cell) and heading_key(own) != column.key for cell, own in set(pairs))


def _labels_in(column: Column) -> list[list[str]]:
    if _MORE_LABELS.fullmatch(column.key):
        named = {
            text: [name for name in pieces_of(text) if heading_key(name) not in _NOTHING]
            for text in set(column.texts)
        }
        return [named[text] for text in column.texts]
    named = {cell: [column.heading] if yes_or_no(cell) else [] for cell in set(column.cells)}
    return [named[cell] for cell in column.cells]


def written_labels(roles: Roles, count: int) -> list[tuple[str, ...]]:
    """The labels of each of `count` rows. Columns that add some are taken from the spare ones."""
    first = roles.used["label"].texts if "label" in roles.used else [""] * count
    classes = set(map(heading_key, set(first)))
    roles.add_labels([column for column in roles.spare if _adds_labels(column, first, classes)])
    written: list[tuple[str, ...]] = [(text,) if text else () for text in first]
    for column in roles.more_labels:
        for place, names in enumerate(_labels_in(column)):
            if names:
                written[place] += tuple(names)
    return written
