"""The key of a set of shards: a hash of everything that goes into them."""

import dataclasses
from pathlib import Path

from lscnet_jax.config import FeatureConfig
from lscnet_jax.datasets.clips import Dataset
from lscnet_jax.features.frames import EXTRACTOR_VERSION
from lscnet_jax.store.hashes import HASHES, content_hashes
from lscnet_jax.store.migrations import VERSION
from lscnet_jax.system import hosts
from lscnet_jax.system.files import digest


def key_of(dataset: Dataset, features: FeatureConfig, where: str, cache: Path) -> str:
    """`where` is the data set's name or path. Hosts share the reading of its files."""
    paths = hosts.share(list(dict.fromkeys(clip.path for clip in dataset.clips)))
    audio = content_hashes(paths, cache / HASHES / digest([where, hosts.index()]))
    by_path: dict[str, str] = {}
    for own in hosts.exchange(dict(zip(paths, audio, strict=True))):
        by_path |= own
    clips = [
        [
            c.id,
            c.path,
            c.labels,
            c.absent,
            c.events,
            c.fold,
            c.group,
            c.start_s,
            c.end_s,
            by_path.get(c.path),
        ]
        for c in dataset.clips
    ]
    settings = [dataclasses.asdict(each) for each in (features, dataset.origin)]
    # A release with a new format may also decode audio, or make folds, in another way.
    return hosts.exchange(digest([VERSION, EXTRACTOR_VERSION, dataset.task, settings, clips]))[0]
