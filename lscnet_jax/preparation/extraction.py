"""Turning clips into records, in parts that a killed job need not make again."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from etils import epath

from lscnet_jax.audio.recording import MAX_HOURS, Reading, Recording, file_identity, in_groups
from lscnet_jax.audio.sketch import Sketcher
from lscnet_jax.config import FeatureConfig
from lscnet_jax.datasets.clips import Clip
from lscnet_jax.errors import AudioError, DamagedError
from lscnet_jax.features.frames import Frames
from lscnet_jax.store.documents import read_document, write_document
from lscnet_jax.store.shards import (
    MAX_CLIP_BYTES,
    SHARD_CLIPS,
    Codec,
    Labelling,
    find_damage,
    write_shard,
)
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import progress
from lscnet_jax.system.workers import cores, ordered_map, process_map

_GROUP_CLIPS = 16
_MOST_PROCESSES = 5  # Each takes 250 MB or more; further cores go to threads within them.


class ClipFacts(NamedTuple):
    """What reading a clip found out."""

    error: str | None = None
    frames: int = 0
    fingerprint: str = ""
    file: str = ""
    rate_hz: int = 0
    unheard: float = 0.0
    peak_db: float = 0.0
    sketch: str = ""


def extract(
    clips: Sequence[Clip], features: FeatureConfig, labelling: Labelling
) -> Iterator[tuple[ClipFacts, bytes | None]]:
    """Each clip's facts and record, in order. Bad audio has no record."""
    from lscnet_jax.features.frontend import front_end

    front, codec = front_end(features), Codec(features, labelling)
    most_frames = MAX_CLIP_BYTES // (4 * int(np.prod(features.frame_shape)))
    most_seconds = min(most_frames * features.frame_seconds, MAX_HOURS * 3600)

    def encode(
        clip: Clip, reading: Reading, pieces: list[Frames], sketch: str
    ) -> tuple[ClipFacts, bytes | None]:
        try:
            heard = reading.facts()
        except AudioError as error:
            return ClipFacts(str(error)), None
        frames = Frames.join(pieces)
        facts = ClipFacts(
            None,
            len(frames.level_db),
            heard.fingerprint,
            file_identity(clip.path),
            heard.rate_hz,
            heard.unheard,
            float(frames.level_db.max()),
            sketch,
        )
        return facts, codec.encode(clip.id, clip.labels, frames)

    def work(group: list[tuple[Clip, Recording]]) -> list[tuple[ClipFacts, bytes | None]]:
        pieces: list[list[Frames]] = [[] for _ in group]
        sketchers = [Sketcher(features.sample_rate_hz) for _ in group]
        readings = [each.read(features.sample_rate_hz, most_seconds) for _, each in group]
        signals = map(Sketcher.passing, sketchers, readings, strict=True)
        for owner, frames in front.stream(signals):
            pieces[owner].append(frames)
        # One after another, which is quicker than each between two clips' features.
        sketches = [sketcher.sketch() for sketcher in sketchers]
        return list(
            map(encode, (clip for clip, _ in group), readings, pieces, sketches, strict=True)
        )

    recordings = (Recording.from_file(clip.path, clip.start_s, clip.end_s) for clip in clips)
    remaining = iter(clips)
    groups = (
        [(next(remaining), r) for r in group] for group in in_groups(recordings, _GROUP_CLIPS)
    )
    return itertools.chain.from_iterable(ordered_map(work, groups))


@dataclass(frozen=True)
class PartContents:
    facts: list[ClipFacts]
    offsets: list[int]
    """Of the records, which only the clips without an error have."""


class Part(NamedTuple):
    """A run of clips with a file of records, and a document that says it is finished."""

    path: epath.Path
    clips: Sequence[Clip]

    @property
    def document(self) -> epath.Path:
        return self.path.with_suffix(".json")

    def read(self) -> PartContents:
        return read_document(self.document, "part", PartContents)

    def is_finished(self) -> bool:
        """Whether every clip was read and is intact. An error may have been a passing one."""
        try:
            contents = self.read()
            has_errors = any(found.error for found in contents.facts)
            return not has_errors and not find_damage(self.path, contents.offsets)
        except DamagedError, FileNotFoundError:
            return False


def _write(parts: Sequence[Part], features: FeatureConfig, labelling: Labelling) -> Iterator[int]:
    """Write parts, yielding the number of clips done since the last time."""
    results = extract([clip for part in parts for clip in part.clips], features, labelling)

    def payloads(count: int, found: list[ClipFacts]) -> Iterator[bytes]:
        for facts, payload in itertools.islice(results, count):
            found.append(facts)
            if payload:
                yield payload

    for part in parts:
        found: list[ClipFacts] = []
        offsets = write_shard(part.path, payloads(len(part.clips), found))
        write_document(part.document, "part", PartContents(found, offsets), sync=False)
        yield len(found)


def _in_worker(features: FeatureConfig, labelling: Labelling, part: Part) -> int:
    return sum(_write([part], features, labelling))


def write_parts(
    parts: Sequence[Part], features: FeatureConfig, labelling: Labelling, cache: PathLike | None
) -> None:
    parts = [part for part in parts if not part.is_finished()]
    clips = sum(len(part.clips) for part in parts)
    # Each worker must get two parts' worth of clips to repay starting.
    worth = min(len(parts), -(-clips // SHARD_CLIPS)) // 2
    if (processes := min(cores(), worth, _MOST_PROCESSES)) > 1:
        counts = process_map(
            functools.partial(_in_worker, features, labelling), parts, processes, cache
        )
    else:
        counts = _write(parts, features, labelling)
    with progress("features", clips, "clip") as bar:
        for count in counts:
            bar.update(count)
