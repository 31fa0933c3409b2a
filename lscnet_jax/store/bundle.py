"""A trained model as a folder of safetensors and JSON. Loading one executes no code."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from etils import epath

from lscnet_jax.config import Config, FeatureConfig, ModelConfig, flatten
from lscnet_jax.errors import StoreError
from lscnet_jax.features.frames import EXTRACTOR_VERSION
from lscnet_jax.store.files import (
    DamagedError,
    check_extractor,
    digest,
    read_document,
    write_document,
    write_whole,
)

CARD = "model.json"
WEIGHTS = "model.safetensors"
Variables = dict[str, Any]


class Member(NamedTuple):
    """One network of an ensemble."""

    name: str
    variables: Variables
    seen: frozenset[str]
    """The fingerprints and source ids of all the audio that it was ever trained on."""
    sketches: frozenset[str] = frozenset()
    """The acoustic sketches of that audio, by which its copies are known."""


@dataclass(frozen=True)
class TrainedModel:
    """All that it takes to turn audio into probabilities."""

    features: FeatureConfig
    model: ModelConfig
    window_frames: int
    classes: list[str]
    members: list[Member]
    temperature: float
    card: dict[str, Any]
    """The data, its licence and credit, the training settings and the scores."""

    @property
    def window_s(self) -> float:
        return self.window_frames * self.features.frame_seconds


def encode_arrays(tree: dict[str, Any]) -> bytes:
    return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in flatten(tree).items()})


def read_arrays(path: epath.Path, checksum: str) -> dict[str, Any]:
    content = path.read_bytes() if path.exists() else b""
    if digest(content) != checksum:
        raise DamagedError(f"{path} is missing or damaged: its checksum does not match.")
    tree: dict[str, Any] = {}
    for name, array in safetensors.numpy.load(content).items():
        *parents, leaf = name.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = array.astype(np.float32) if array.dtype == np.float16 else array
    return tree


def write_bundle(folder: epath.Path, model: TrainedModel, *, float16: bool = False) -> None:
    """With `float16`, kernels are stored at half size; statistics always keep float32."""
    if folder.exists() and not (folder.is_dir() and not any(folder.glob("[!.]*"))):
        raise StoreError(f"{folder} already exists. Remove it, or choose another --out.")
    arrays = flatten({str(i): member.variables for i, member in enumerate(model.members)})
    if float16:
        arrays = {k: v.astype(np.float16) if v.ndim > 1 else v for k, v in arrays.items()}
    weights = encode_arrays(arrays)
    content = {
        "classes": model.classes,
        "extractor": EXTRACTOR_VERSION,
        "features": dataclasses.asdict(model.features),
        "model": dataclasses.asdict(model.model),
        "window_frames": model.window_frames,
        "temperature": model.temperature,
        "card": model.card,
        "weights_checksum": digest(weights),
        "members": [
            {"name": each.name, "trained_on": sorted(each.seen), "sketches": sorted(each.sketches)}
            for each in model.members
        ],
    }
    write_whole(folder / WEIGHTS, weights)
    write_document(folder / CARD, "bundle", content)


def read_bundle(folder: epath.Path) -> TrainedModel:
    content = read_document(folder / CARD, "bundle")
    check_extractor(content["extractor"], folder)
    config = Config.stored({section: content[section] for section in ("features", "model")})
    weights = read_arrays(folder / WEIGHTS, content["weights_checksum"])
    return TrainedModel(
        config.features,
        config.model,
        content["window_frames"],
        content["classes"],
        [
            Member(
                member["name"],
                weights[str(i)],
                frozenset(member["trained_on"]),
                frozenset(member.get("sketches", ())),
            )
            for i, member in enumerate(content["members"])
        ],
        content["temperature"],
        content["card"],
    )
