"""What every reader returns: labelled clips, and facts about where they came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

MAX_CLASSES = 5000
MAX_CLIPS = 2_000_000
MAX_FOLDS = 100
TASKS = ("single", "multi", "events")
BACKGROUND_NAMES = ("background", "_background_", "_background_noise_", "background_noise")


def is_background(name: str) -> bool:
    """Whether a class's name means "none of the others"."""
    return name.lower() in BACKGROUND_NAMES


class Annotation(NamedTuple):
    """One sound in a recording. A point label starts and ends at the same time."""

    start_s: float
    end_s: float
    label: str
    low_hz: float | None = None
    high_hz: float | None = None


@dataclass(frozen=True, slots=True)
class Clip:
    id: str
    """Unique in its data set: the file's relative path, and for a segment its times."""
    path: str
    labels: tuple[str, ...]
    """The classes present, in natural order."""
    fold: str | None = None
    group: str | None = None
    """Clips of one group are never parted by folds that we make."""
    source: str | None = None
    """A name for the original recording that holds across data sets, such as `freesound:9032`."""
    start_s: float = 0.0
    end_s: float | None = None
    absent: tuple[str, ...] | None = None
    """The only classes known to be absent. None if all but `labels` are."""
    events: tuple[Annotation, ...] | None = None
    """Of an annotated recording, timed from the clip's start. All other time is background."""


@dataclass(frozen=True)
class Origin:
    """What a report or model card must say about the data."""

    name: str
    licence: str = "not stated"
    credit: str = ""
    synthetic: bool = False
    official_clips: dict[str, int] = field(default_factory=dict)
    """Clips in each fold of the official release. Empty for the user's own data."""
    missing_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    given_split: bool = False
    """Whether the data says what to train on and what to score. Each clip's fold is then "train",
    "validation" or "test", and both "train" and "test" occur."""


@dataclass(frozen=True)
class Dataset:
    origin: Origin
    clips: list[Clip]
    """In a fixed order, whatever order the files or rows came in."""
    task: str = "single"
    """One of `TASKS`: one label a clip, any number of labels, or events with times."""

    def __post_init__(self) -> None:
        self.clips.sort(key=lambda clip: (clip.fold or "", clip.id))
        folds = {clip.fold for clip in self.clips}
        for what, count, most in (
            ("clips", len(self.clips), MAX_CLIPS),
            ("classes", len(self.classes), MAX_CLASSES),
            ("folds", len(folds), MAX_FOLDS),
        ):
            if count > most:
                raise DataError(f"{self.origin.name} has {count:,} {what}; the limit is {most:,}.")
        if not self.clips:
            raise DataError(f"{self.origin.name} holds no audio.")

    @property
    def classes(self) -> list[str]:
        """All that are present or named as absent."""
        named = {names for clip in self.clips for names in (clip.labels, clip.absent or ())}
        return list(in_order(name for names in named for name in names))


def natural_order(name: str) -> tuple[list[str], str]:
    """A sort key that puts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)], name


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names), key=natural_order))


def in_time_order(events: Iterable[Annotation]) -> tuple[Annotation, ...]:
    """The events without repeats."""
    return tuple(sorted(set(events), key=lambda e: (*e[:3], e.low_hz or 0, e.high_hz or 0)))


def segment_id(name: str, start_s: float, end_s: float | None) -> str:
    if not start_s and end_s is None:
        return name
    return f"{name}@{start_s:.10g}-{'' if end_s is None else format(end_s, '.10g')}"


def groups_from_names(clips: list[Clip], pattern: str) -> list[str]:
    """Each clip's group: the first capture of `pattern` in its file name, or the whole match."""
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise DataError(f"--group-by {pattern!r} is not a regular expression: {error}.") from None
    matches = [regex.search(re.split(r"[/\\]", clip.path)[-1]) for clip in clips]
    groups = [match and match.group(min(regex.groups, 1)) for match in matches]
    if unmatched := [clip.id for clip, group in zip(clips, groups, strict=True) if not group]:
        raise DataError(f"--group-by {pattern!r} finds no group in the names of {some(unmatched)}.")
    return [group for group in groups if group]
