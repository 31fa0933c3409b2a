"""The table of a prepared data set's clips. Shards hold one, and each run keeps a copy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import msgspec
import numpy as np

from lscnet_jax.datasets.clips import Origin, natural_order
from lscnet_jax.system.files import digest
from lscnet_jax.tasks.task import Truth

IDENTICAL, COPIED = "identical audio", "copied or overlapping audio"
_SOUNDSCAPES_SHARE = 0.25


@dataclass(frozen=True)
class DataRequest:
    """How the user asked for a data set: enough to read it again."""

    data: str
    """A name, or an absolute path."""
    group_by: str | None = None
    columns: dict[str, str] | None = None
    more_data: tuple[str, ...] = ()
    task: str | None = None
    background: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.data, *self.more_data


class Mark(NamedTuple):
    """An annotated event, timed from its clip's start."""

    start_s: float
    end_s: float
    label: int


class Entry(NamedTuple):
    id: str
    labels: tuple[int, ...]
    fold: str
    group: str | None
    frames: int
    fingerprint: str
    file: str
    source: str | None
    silent: bool = False
    sketch: str = ""
    """See `audio.sketch`. Empty in what the first release wrote."""
    copy_set: int | None = None
    """A number that the clip shares with its copies in this data set."""
    absent: tuple[int, ...] | None = None
    events: tuple[Mark, ...] | None = None
    """These two are as in `Clip`."""

    @property
    def said(self) -> tuple[object, ...]:
        """All that the data says of the clip."""
        return self.labels, self.absent, self.events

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


def _filled_out(rows: Sequence[tuple[int, ...]]) -> np.ndarray:
    width = max(*map(len, rows), 1)
    return np.array([(*row, *[-1] * width)[:width] for row in rows])


def fold_slug(fold: str) -> str:
    """A fold's name as a TFDS split and as a folder."""
    return f"fold{fold}" if re.fullmatch("[A-Za-z0-9]{1,40}", fold) else f"fold_{digest(fold)}"


@dataclass(frozen=True)
class CatalogIdentity:
    """What a run depends on. Moving or touching the files changes none of it."""

    clips: int
    classes: list[str]
    audio: str
    labels: str
    folds: str


@dataclass(frozen=True)
class CatalogDocument:
    origin: Origin
    task: str
    classes: list[str]
    folding: str
    skipped: dict[str, str]
    clips: dict[str, list[object]]
    """A column for each field of `Entry`."""


@dataclass(frozen=True)
class Catalog:
    origin: Origin
    task: str
    classes: list[str]
    folding: str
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
        return self.folding.startswith("split by")

    @cached_property
    def grouped_share(self) -> float:
        return sum(bool(entry.group) for entry in self.entries) / len(self.entries)

    @property
    def folding_in_words(self) -> str:
        """`folding`, with the share of clips that it holds for where some have no group."""
        if self.folding != "split by group" or self.grouped_share == 1:
            return self.folding
        percent = min(max(round(100 * self.grouped_share), 1), 99)
        return f"split by group for {percent}% of clips, else by file"

    @cached_property
    def frames(self) -> np.ndarray:
        return np.array([entry.frames for entry in self.entries])

    @cached_property
    def label_numbers(self) -> np.ndarray:
        """Each clip's classes, (clips, the most that any has), filled out with -1."""
        return _filled_out([entry.labels for entry in self.entries])

    @cached_property
    def _absent_numbers(self) -> np.ndarray:
        return _filled_out([entry.absent or () for entry in self.entries])

    @cached_property
    def _is_partly_labelled(self) -> np.ndarray:
        return np.array([entry.absent is not None for entry in self.entries])

    @cached_property
    def has_soundscapes(self) -> bool:
        """Whether the clips are stretches of the field, in which often several classes sound."""
        counts = [len(entry.labels) for entry in self.entries if entry.labels]
        return len(counts) > 4 and bool(np.mean(np.array(counts) > 1) > _SOUNDSCAPES_SHARE)

    def truth(self, clips: np.ndarray) -> Truth:
        """For clips' numbers in an array of any shape, with a last axis of classes added."""
        truth = np.zeros((*clips.shape, len(self.classes) + 1), np.int8)
        truth[self._is_partly_labelled[clips]] = -1
        np.put_along_axis(truth, self._absent_numbers[clips], 0, axis=-1)
        np.put_along_axis(truth, self.label_numbers[clips], 1, axis=-1)
        return truth[..., :-1]

    def names_of(self, entry: Entry) -> str:
        return ", ".join(self.classes[label] for label in entry.labels) or "nothing"

    def in_folds(self, folds: Sequence[str]) -> np.ndarray:
        return np.flatnonzero([entry.fold in folds for entry in self.entries])

    def identity(self) -> CatalogIdentity:
        is_single = self.task == "single"
        return CatalogIdentity(
            len(self.entries),
            self.classes,
            digest([entry.fingerprint for entry in self.entries]),
            digest([entry.labels[0] if is_single else entry.said for entry in self.entries]),
            digest([entry.fold for entry in self.entries]),
        )

    def to_document(self) -> CatalogDocument:
        columns = dict(zip(Entry._fields, map(list, zip(*self.entries, strict=True)), strict=True))
        return CatalogDocument(
            self.origin, self.task, self.classes, self.folding, self.skipped, columns
        )

    @classmethod
    def from_document(cls, stored: CatalogDocument) -> Self:
        count, defaults = len(stored.clips["id"]), Entry._field_defaults
        columns = (stored.clips.get(name) or [defaults[name]] * count for name in Entry._fields)
        rows = zip(*columns, strict=True)
        entries = msgspec.convert(list(rows), list[Entry])
        return cls(
            stored.origin, stored.task, stored.classes, stored.folding, entries, stored.skipped
        )
