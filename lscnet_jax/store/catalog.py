"""The table of a prepared data set's clips. Shards hold one, and each run keeps a copy."""

import dataclasses
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lscnet_jax.datasets.clips import Origin, natural_order
from lscnet_jax.store.files import digest

IDENTICAL, COPIED = "identical audio", "copied or overlapping audio"


class Entry(NamedTuple):
    id: str
    label: int
    fold: str
    group: str | None
    frames: int
    fingerprint: str
    file: str
    source: str | None
    silent: bool = False
    sketch: str = ""
    """See `features.sketch`. Empty in what the first release wrote."""
    copy_set: int | None = None
    """A number that the clip shares with its copies in this data set."""

    @property
    def identities(self) -> list[str]:
        """Names by which this audio is known again in any data set. Silence is nobody's."""
        names = () if self.silent else (self.fingerprint, self.file, self.source)
        return [name for name in names if name]

    @property
    def ties_by_reason(self) -> dict[str, str]:
        """What makes two clips of one data set too alike to be in different folds."""
        keys = {
            IDENTICAL: not self.silent and self.fingerprint,
            "same file": self.file,
            "same source recording": self.source,
            "same group": self.group and f"group:{self.group}",
            COPIED: self.copy_set is not None and f"copy:{self.copy_set}",
        }
        return {reason: key for reason, key in keys.items() if key}

    @property
    def ties(self) -> list[str]:
        return list(self.ties_by_reason.values())


def fold_slug(fold: str) -> str:
    """A fold's name as a TFDS split and as a folder."""
    return f"fold{fold}" if re.fullmatch("[A-Za-z0-9]{1,40}", fold) else f"fold_{digest(fold)}"


@dataclass(frozen=True)
class Catalog:
    origin: Origin
    classes: list[str]
    split: str
    """One of official folds, given folds, given split, split by group and split by file."""
    entries: list[Entry]
    skipped: dict[str, str]
    """Clips left out on request, each with what was wrong with it."""

    @cached_property
    def folds(self) -> list[str]:
        return sorted({entry.fold for entry in self.entries}, key=natural_order)

    @property
    def test_folds(self) -> list[str]:
        """The folds that a complete result scores."""
        return ["test"] if self.origin.given_split else self.folds

    @property
    def has_made_folds(self) -> bool:
        return self.split.startswith("split by")

    @cached_property
    def grouped_share(self) -> float:
        return sum(bool(entry.group) for entry in self.entries) / len(self.entries)

    @property
    def split_in_words(self) -> str:
        """`split`, with the share of clips that it holds for where some have no group."""
        if self.split != "split by group" or self.grouped_share == 1:
            return self.split
        percent = min(max(round(100 * self.grouped_share), 1), 99)
        return f"split by group for {percent}% of clips, else by file"

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([entry.label for entry in self.entries])

    @cached_property
    def frames(self) -> np.ndarray:
        return np.array([entry.frames for entry in self.entries])

    def in_folds(self, folds: list[str]) -> np.ndarray:
        return np.flatnonzero([entry.fold in folds for entry in self.entries])

    def identity(self) -> dict[str, Any]:
        """What a run depends on. Moving or touching the files changes none of it."""
        return {
            "clips": len(self.entries),
            "classes": self.classes,
            "audio": digest([entry.fingerprint for entry in self.entries]),
            "labels": digest([entry.label for entry in self.entries]),
            "folds": digest([entry.fold for entry in self.entries]),
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "origin": dataclasses.asdict(self.origin),
            "classes": self.classes,
            "split": self.split,
            "skipped": self.skipped,
            "clips": dict(zip(Entry._fields, zip(*self.entries, strict=True), strict=True)),
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        count = len(content["clips"]["id"])
        columns = {name: [value] * count for name, value in Entry._field_defaults.items()}
        columns |= content["clips"]
        entries = list(map(Entry, *(columns[name] for name in Entry._fields)))
        origin = Origin(**content["origin"])
        return cls(origin, content["classes"], content["split"], entries, content["skipped"])
