"""Prepared features: TFRecord shards, TFDS's metadata, and a manifest that is written last."""

import dataclasses
import fnmatch
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from etils import epath

from lscnet_jax.config import Config, FeatureConfig
from lscnet_jax.config.fields import Value
from lscnet_jax.errors import DamagedError, StoreError
from lscnet_jax.features.frames import EXTRACTOR_VERSION, Frames
from lscnet_jax.store import records
from lscnet_jax.store.catalog import Catalog, CatalogDocument, DataRequest, fold_slug
from lscnet_jax.store.changes import positions_in
from lscnet_jax.store.documents import check_extractor, read_document, write_document
from lscnet_jax.store.leases import Lease
from lscnet_jax.system.files import is_remote, whole_file

MANIFEST = "shards.json"
SHARD_PATTERN = "lscnet-*.tfrecord-*"
LOCK, PARTS, STAGED = ".lock", ".parts", ".staged"
_TFDS_METADATA = ("dataset_info.json", "features.json", "label.labels.txt")
SHARD_CLIPS = 256
MAX_CLIP_BYTES = 2**30  # A protocol buffer holds at most 2 GB.


def is_own_name(name: str) -> bool:
    """Whether a shard folder's file of this name is one that we write."""
    patterns = (MANIFEST, SHARD_PATTERN, LOCK, PARTS, STAGED, ".*.partial", *_TFDS_METADATA)
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


class Labelling(NamedTuple):
    task: str
    classes: Sequence[str]


class Codec:
    """One clip as a `tf.train.Example`, through TFDS."""

    def __init__(self, features: FeatureConfig, labelling: Labelling) -> None:
        from tensorflow_datasets.core import features as tfds
        from tensorflow_datasets.proto import tf_example_pb2

        self._example, self._frame_shape = vars(tf_example_pb2)["Example"], features.frame_shape

        def tensor(*shape: int | None) -> tfds.Tensor:
            return tfds.Tensor(shape=shape, dtype=np.float32, encoding="bytes")

        self._numbers = {name: i for i, name in enumerate(labelling.classes)}
        self._is_single, label = (
            labelling.task == "single",
            tfds.ClassLabel(names=list(labelling.classes)),
        )
        self.spec = tfds.FeaturesDict(
            {
                "id": tfds.Text(),
                "label": label if self._is_single else tfds.Sequence(label),
                "features": tensor(None, *features.frame_shape),
                "level_db": tensor(None),
            }
        )

    def encode(self, clip_id: str, labels: Sequence[str], frames: Frames) -> bytes:
        numbers = [self._numbers[name] for name in labels]
        label = numbers[0] if self._is_single else np.array(numbers, np.int64)
        example = {"id": clip_id.encode(errors="replace"), "label": label, **frames._asdict()}
        return self.spec.serialize_example(example)

    def decode(self, clip_id: str, payload: bytes) -> Frames:
        """What `spec.deserialize_example_np` gives, quickly enough to stream."""
        fields = self._example.FromString(payload).features.feature
        if fields["id"].bytes_list.value[0] != clip_id.encode(errors="replace"):
            raise StoreError("The shards were prepared again while in use. Run the command again.")
        features, level_db = (
            np.frombuffer(fields[k].bytes_list.value[0], "<f4") for k in Frames._fields
        )
        return Frames(features.reshape(-1, *self._frame_shape), level_db)


class Shard(NamedTuple):
    name: str
    fold: str
    offsets: list[int]
    """Where each record begins, and the file's size last."""


def shard_name(fold: str, number: int, count: int) -> str:
    return f"lscnet-{fold_slug(fold)}.tfrecord-{number:05}-of-{count:05}"


def write_shard(path: epath.Path, payloads: Iterable[bytes]) -> list[int]:
    """Write records and return their offsets. Every use checks the CRCs, so there is no fsync."""
    offsets = [0]
    with whole_file(path, sync=False) as file:
        for payload in payloads:
            offsets.append(offsets[-1] + file.write(records.framed(payload)))
    return offsets


def read_payloads(path: epath.Path, offsets: Iterable[int]) -> Iterator[bytes]:
    try:
        with path.open("rb") if is_remote(path) else open(path, "rb") as file:  # noqa: PTH123
            for offset in offsets:
                yield records.read_record(file, offset)
    except (DamagedError, FileNotFoundError) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else error
        raise DamagedError(f"The shard {path} is damaged: {cause}.") from None


def find_damage(path: epath.Path, offsets: list[int]) -> str | None:
    """What is wrong with a shard, if anything."""
    try:
        for _ in read_payloads(path, offsets[:-1]):
            pass
        size = path.stat().length
    except (DamagedError, FileNotFoundError) as error:
        return str(error)
    return None if size == offsets[-1] else f"The shard {path} has the wrong size."


@dataclass(frozen=True)
class _Manifest:
    key: str
    request: DataRequest
    extractor: int
    features: dict[str, Value]
    catalog: CatalogDocument
    shards: list[Shard]


@dataclass(frozen=True)
class Shards:
    """A prepared data set. Its catalog lists the clips in the order of the shards' records."""

    folder: epath.Path
    features: FeatureConfig
    catalog: Catalog
    shards: list[Shard]
    request: DataRequest
    key: str
    """A hash of all that went into them."""
    record_numbers: np.ndarray | None = None
    """Each clip's record, where the catalog was put `in_order_of` another."""
    leases: tuple[Lease, ...] = dataclasses.field(default=(), compare=False, repr=False)
    """They keep the cache from being pruned of these shards, and of their audio."""

    @classmethod
    def open(cls, folder: epath.Path) -> Self:
        stored = read_document(folder / MANIFEST, "shards", _Manifest)
        check_extractor(stored.extractor, folder)
        features = Config.stored({"features": stored.features}).features
        catalog = Catalog.from_document(stored.catalog)
        return cls(folder, features, catalog, stored.shards, stored.request, stored.key)

    def in_order_of(self, catalog: Catalog) -> Self | None:
        """The same records, read in another catalog's order and folds. None if its clips differ."""
        if (positions := positions_in(self.catalog, catalog)) is None:
            return None
        pairs = zip(positions, (entry.fold for entry in catalog.entries), strict=True)
        entries = [self.catalog.entries[i]._replace(fold=fold) for i, fold in pairs]
        catalog = dataclasses.replace(self.catalog, entries=entries)
        known = self.record_numbers
        numbers = np.array(positions) if known is None else known[list(positions)]
        return dataclasses.replace(self, catalog=catalog, record_numbers=numbers)

    @functools.cached_property
    def codec(self) -> Codec:
        return Codec(self.features, Labelling(self.catalog.task, self.catalog.classes))

    @functools.cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum([0] + [len(shard.offsets) - 1 for shard in self.shards])

    @functools.cached_property
    def paths(self) -> list[epath.Path]:
        return [self.folder / shard.name for shard in self.shards]

    def clips_of(self, shard: int) -> range:
        return range(self._firsts[shard], self._firsts[shard + 1])

    def read(self, clips: Sequence[int] | np.ndarray) -> Iterator[Frames]:
        """The given clips, checked. Reading is quickest when they are in order."""
        ids = (self.catalog.entries[clip].id for clip in clips)
        for clip_id, payload in zip(ids, self._payloads(clips), strict=True):
            yield self.codec.decode(clip_id, payload)

    def _payloads(self, clips: Sequence[int] | np.ndarray) -> Iterator[bytes]:
        if self.record_numbers is not None:
            clips = self.record_numbers[np.asarray(clips, int)]
        numbers = np.searchsorted(self._firsts, clips, side="right") - 1
        for number, run in itertools.groupby(
            zip(numbers.tolist(), clips, strict=True), lambda pair: pair[0]
        ):
            shard, first = self.shards[number], self._firsts[number]
            offsets = [shard.offsets[clip - first] for _, clip in run]
            yield from read_payloads(self.paths[number], offsets)

    def write_tfds_metadata(self, folder: epath.Path) -> None:
        """Make `folder`, which holds the shard files and no others, a data set for TFDS."""
        from tensorflow_datasets.core import folder_dataset, splits

        infos = []
        for fold in self.catalog.folds:
            offsets = [shard.offsets for shard in self.shards if shard.fold == fold]
            lengths, size = [len(each) - 1 for each in offsets], sum(each[-1] for each in offsets)
            infos.append(splits.SplitInfo(fold_slug(fold), lengths, size))
        folder_dataset.write_metadata(
            data_dir=folder,
            features=self.codec.spec,
            split_infos=infos,
            version="1.0.0",
            check_data=False,
            description=f"{self.catalog.origin.name}: {', '.join(self.features.inputs)} in dB",
        )

    def write_manifest(self) -> None:
        features, catalog = dataclasses.asdict(self.features), self.catalog.to_document()
        manifest = _Manifest(
            self.key, self.request, EXTRACTOR_VERSION, features, catalog, self.shards
        )
        write_document(self.folder / MANIFEST, "shards", manifest)
