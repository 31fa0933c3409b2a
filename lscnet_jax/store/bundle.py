"""A trained model as a folder of safetensors and JSON. Loading one executes no code."""

import dataclasses
import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from etils import epath

from lscnet_jax.config import Config, flatten
from lscnet_jax.config.fields import Value
from lscnet_jax.config.settings import Settings
from lscnet_jax.errors import StoreError
from lscnet_jax.features.frames import EXTRACTOR_VERSION
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.arrays import encode_arrays, read_arrays
from lscnet_jax.store.documents import check_extractor, read_document, write_document
from lscnet_jax.store.rounding import restore_table, round_table
from lscnet_jax.system.files import digest, write_whole
from lscnet_jax.tasks.decision import DecisionRule
from lscnet_jax.tasks.familiarity import Neighbourhood, References

CARD = "model.json"
WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class History:
    """One network's name, and all the audio that it was ever trained on."""

    name: str
    trained_on: list[str] = field(default_factory=list)
    """Fingerprints and source ids."""
    sketches: list[str] = field(default_factory=list)
    """Acoustic sketches, by which copies are known."""


class Member(NamedTuple):
    """One network of an ensemble."""

    history: History
    variables: Variables
    references: References | None = None


@dataclass(frozen=True)
class Card:
    """Where a model comes from, and how it scored."""

    data: str
    licence: str = "not stated"
    credit: str = ""
    synthetic: bool = False
    clips: int = 0
    scope: str = ""
    accuracy: float | None = None
    accuracy_over: str = "folds"
    fold_accuracies: dict[str, float] = field(default_factory=dict)
    init_from: str | None = None
    settings: Settings = field(default_factory=dict)
    tuned_on: str | None = None


@dataclass(frozen=True)
class TrainedModel:
    """All that it takes to turn audio into answers."""

    blueprint: Blueprint
    classes: list[str]
    members: list[Member]
    rule: DecisionRule
    card: Card

    @functools.cached_property
    def neighbourhood(self) -> Neighbourhood | None:
        """None unless every member keeps a record of its training clips."""
        known = [each.references for each in self.members if each.references is not None]
        return Neighbourhood(known) if len(known) == len(self.members) else None


@dataclass(frozen=True)
class _Document:
    classes: list[str]
    extractor: int
    features: dict[str, Value]
    model: dict[str, Value]
    window_frames: int
    decision: DecisionRule
    card: Card
    weights_checksum: str
    members: list[History]


def refuse_taken(folder: epath.Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.glob("[!.]*"))):
        raise StoreError(f"{folder} already exists. Remove it, or choose another --out.")


def write_bundle(folder: epath.Path, model: TrainedModel, *, float16: bool = False) -> None:
    """With `float16`, kernels are stored at half size, and references at four bits."""
    refuse_taken(folder)
    arrays = flatten({str(i): member.variables for i, member in enumerate(model.members)})
    if float16:
        arrays = {k: v.astype(np.float16) if v.ndim > 1 else v for k, v in arrays.items()}
    for i, (_, _, references) in enumerate(model.members):
        if references is not None:
            arrays[f"references.{i}"] = round_table(references) if float16 else references
    weights, blueprint = encode_arrays(arrays), model.blueprint
    document = _Document(
        model.classes,
        EXTRACTOR_VERSION,
        dataclasses.asdict(blueprint.features),
        dataclasses.asdict(blueprint.model),
        blueprint.window_frames,
        model.rule,
        model.card,
        digest(weights),
        [member.history for member in model.members],
    )
    write_whole(folder / WEIGHTS, weights)
    write_document(folder / CARD, "bundle", document)


def read_bundle(folder: epath.Path) -> TrainedModel:
    stored = read_document(folder / CARD, "bundle", _Document)
    check_extractor(stored.extractor, folder)
    config = Config.stored({"features": stored.features, "model": stored.model})
    weights = read_arrays(folder / WEIGHTS, stored.weights_checksum)
    references = {
        member: each if isinstance(each, np.ndarray) else restore_table(each)
        for member, each in weights.get("references", {}).items()
    }
    is_timed = stored.decision.task.IS_TIMED
    return TrainedModel(
        Blueprint(
            config.features, config.model, stored.window_frames, len(stored.classes), is_timed
        ),
        stored.classes,
        [
            Member(history, weights[str(i)], references.get(str(i)))
            for i, history in enumerate(stored.members)
        ],
        stored.decision,
        stored.card,
    )
