"""Writing a data set's shards, and writing again those that are damaged. Hosts share the work."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from etils import epath

from lscnet_jax.config import FeatureConfig
from lscnet_jax.datasets.clips import Clip, Dataset
from lscnet_jax.errors import DamagedError, DataError, StoreError
from lscnet_jax.preparation.extraction import Part, PartContents, extract, write_parts
from lscnet_jax.preparation.inspection import make_catalog
from lscnet_jax.store import swapping
from lscnet_jax.store.catalog import Catalog, DataRequest, Entry
from lscnet_jax.store.shards import (
    PARTS,
    SHARD_CLIPS,
    STAGED,
    Labelling,
    Shard,
    Shards,
    read_payloads,
    shard_name,
    write_shard,
)
from lscnet_jax.system import hosts
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import log


def _by_fold[Item: (Clip, Entry)](
    items: Sequence[Item],
) -> Iterator[tuple[str, str, Sequence[Item]]]:
    """The fold, file name and items of each shard."""
    for fold, grouped in itertools.groupby(items, lambda item: item.fold or ""):
        own = list(grouped)
        starts = range(0, len(own), SHARD_CLIPS)
        for number, start in enumerate(starts):
            yield fold, shard_name(fold, number, len(starts)), own[start : start + SHARD_CLIPS]


def _deal(
    folder: epath.Path, catalog: Catalog, parts: Sequence[Part], read: Sequence[PartContents]
) -> list[Shard]:
    """Move the parts' records into staged shards. A part that is a whole shard is only renamed."""
    places, whole = {}, {}
    for part, contents in zip(parts, read, strict=True):
        facts, offsets = contents.facts, contents.offsets
        ids = [clip.id for clip, found in zip(part.clips, facts, strict=True) if not found.error]
        places |= {name: (part.path, offset) for name, offset in zip(ids, offsets, strict=False)}
        whole[tuple(ids)] = part.path, offsets

    def payloads(ids: Sequence[str]) -> Iterator[bytes]:
        for path, run in itertools.groupby(map(places.__getitem__, ids), lambda place: place[0]):
            yield from read_payloads(path, [offset for _, offset in run])

    plan = [(fold, f"{STAGED}/{name}", own) for fold, name, own in _by_fold(catalog.entries)]
    written = {}
    with hosts.together():
        if hosts.is_primary():
            swapping.clear_stage(folder)
            (folder / STAGED).mkdir()
    with hosts.together():
        for _, name, entries in hosts.share(plan):
            if (ids := tuple(entry.id for entry in entries)) in whole:
                whole[ids][0].replace(folder / name)
                written[name] = whole[ids][1]
            else:
                written[name] = write_shard(folder / name, payloads(ids))
    written = {name: offsets for own in hosts.exchange(written) for name, offsets in own.items()}
    return [Shard(name, fold, written[name]) for fold, name, _ in plan]


def build(
    folder: epath.Path,
    dataset: Dataset,
    features: FeatureConfig,
    request: DataRequest,
    key: str,
    skip_bad: bool,
    cache: PathLike | None,
) -> Shards:
    """Build shards beside whatever `folder` holds, and swap them in once they are whole."""
    parts = [
        Part(folder / PARTS / key / f"{number:05}.tfrecord", clips)
        for number, (_, _, clips) in enumerate(_by_fold(dataset.clips))
    ]
    with hosts.together():
        write_parts(hosts.share(parts), features, Labelling(dataset.task, dataset.classes), cache)
    with hosts.together():
        if not all(part.document.exists() for part in parts):
            raise StoreError(f"{folder} must be on storage that all hosts share. See --cache.")
        read = [part.read() for part in parts]
        catalog = make_catalog(
            dataset, [f for each in read for f in each.facts], features, skip_bad
        )
    staged = Shards(folder, features, catalog, _deal(folder, catalog, parts, read), request, key)
    hosts.on_primary(lambda: swapping.swap_in(staged))
    return swapping.settled(staged)


def has_recovered_clips(shards: Shards, dataset: Dataset) -> bool:
    """Whether a skipped clip can be read now: a failure may have been the disk's or network's."""
    skipped = [clip for clip in dataset.clips if clip.id in shards.catalog.skipped]
    with hosts.together():
        results = (
            extract(skipped, shards.features, Labelling(dataset.task, dataset.classes))
            if skipped
            else []
        )
        has_recovered = any(not facts.error for facts, _ in results)
    return hosts.exchange(has_recovered)[0]


def mend(shards: Shards, damage: dict[int, str], audio: Callable[[], Dataset]) -> None:
    """Write damaged shards again, provided that their audio is there and has not changed."""

    def payloads(number: int) -> Iterator[bytes]:
        entries = [shards.catalog.entries[i] for i in shards.clips_of(number)]
        clips = {clip.id: clip for clip in audio().clips}
        classes = shards.catalog.classes
        own = [
            replace(clips[e.id], labels=tuple(classes[i] for i in e.labels))
            for e in entries
            if e.id in clips
        ]
        results = extract(own, shards.features, Labelling(shards.catalog.task, classes))
        for entry in entries:
            facts, payload = next(results, (None, None))
            if not facts or not payload or facts.fingerprint != entry.fingerprint:
                raise DataError(f"The audio of {entry.id} is gone or has changed.")
            yield payload

    for number, cause in damage.items():
        try:
            write_shard(shards.paths[number], payloads(number))
        except DataError as error:
            raise DamagedError(
                f"{cause} It cannot be rebuilt here. {error} Copy or prepare the shards again."
            ) from None
        log.warning("%s Rebuilt it from the audio.", cause)
