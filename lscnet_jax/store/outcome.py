"""What a finished model leaves in its folder: weights, scores and facts."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from etils import epath

from lscnet_jax.errors import DamagedError
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.arrays import (
    as_rows,
    as_tree,
    encode_arrays,
    read_arrays,
    read_checked,
    write_checked,
)
from lscnet_jax.store.documents import read_document, write_document
from lscnet_jax.store.migrations import upgraded_scores
from lscnet_jax.system.files import digest, write_whole
from lscnet_jax.tasks.decision import Pooled
from lscnet_jax.tasks.familiarity import References

_OUTCOME = "outcome.json"


@dataclass(frozen=True)
class Devices:
    platform: str
    kind: str
    count: int
    hosts: int


@dataclass(frozen=True)
class TrainingFacts:
    parameters: int
    macs: int
    precision: str
    devices: Devices
    streamed: bool
    steps: int
    seconds: float
    curves: dict[str, list[float | None]]


class Scored(NamedTuple):
    """Of some folds' clips, in the catalog's order."""

    pooled: Pooled[np.ndarray]
    distances: np.ndarray = np.zeros(0)
    """From the training clips, if the model keeps a record of those."""
    timelines: Sequence[tuple[np.ndarray, ...]] = ()
    """For each annotated clip, its cells' ends and probabilities."""

    def to_tree(self) -> Variables:
        return self.pooled._asdict() | {
            "distances": self.distances,
            "timelines": as_tree(self.timelines),
        }

    @classmethod
    def from_tree(cls, tree: Variables) -> Self:
        pooled = Pooled(tree["probabilities"], tree["is_silent"])
        return cls(pooled, tree.get("distances", np.zeros(0)), as_rows(tree.get("timelines", {})))


class HeldOut(NamedTuple):
    """Scores of the clips that a model was not trained on."""

    test: Scored
    validation: Scored


@dataclass(frozen=True)
class _Document:
    checksums: dict[str, str]
    facts: TrainingFacts


@dataclass(frozen=True)
class Outcome:
    folder: epath.Path

    def exists(self) -> bool:
        return (self.folder / _OUTCOME).exists()

    def write(
        self,
        variables: Variables,
        references: References | None,
        held_out: HeldOut,
        facts: TrainingFacts,
    ) -> None:
        """The document that marks the model finished comes last."""
        contents = {
            "weights": encode_arrays(variables),
            "probabilities": encode_arrays({k: v.to_tree() for k, v in held_out._asdict().items()}),
        }
        if references is not None:
            contents["references"] = encode_arrays({"embeddings": references})
        weights = self.folder / "weights.safetensors"
        if weights.exists() and weights.read_bytes() != contents["weights"]:
            # Without a sound outcome.json, nobody can tell that these are not the good ones.
            weights.rename(self.folder / f"replaced-{uuid.uuid4().hex[:8]}.safetensors")
        for name, content in contents.items():
            write_whole(self.folder / f"{name}.safetensors", content)
        checksums = {name: digest(content) for name, content in contents.items()}
        write_document(self.folder / _OUTCOME, "outcome", _Document(checksums, facts))

    def _document(self) -> _Document:
        return read_document(self.folder / _OUTCOME, "outcome", _Document)

    def _arrays(self, name: str) -> Variables:
        return read_arrays(self.folder / f"{name}.safetensors", self._document().checksums[name])

    def facts(self) -> TrainingFacts:
        return self._document().facts

    def weights(self) -> Variables:
        return self._arrays("weights")

    def references(self) -> References | None:
        """None for a model of the first release."""
        is_kept = "references" in self._document().checksums
        return self._arrays("references")["embeddings"] if is_kept else None

    def held_out(self) -> HeldOut:
        arrays = self._arrays("probabilities")
        return HeldOut(
            *(Scored.from_tree(upgraded_scores(arrays, name)) for name in HeldOut._fields)
        )

    def damage(self) -> str | None:
        """What is wrong with a finished model's files, if anything."""
        try:
            self.weights()
            self.references()
            self.held_out()
        except DamagedError as error:
            return str(error)
        return None

    def is_sound(self) -> bool:
        return self.exists() and not self.damage()

    def write_extra(self, name: str, scores: Pooled[np.ndarray]) -> None:
        """Keep the model's scores under some other conditions, such as noise."""
        write_checked(self.folder / name, {"probabilities": scores._asdict()})

    def extra(self, name: str) -> Pooled[np.ndarray] | None:
        """What `write_extra` kept, or None if it is missing or damaged."""
        arrays = read_checked(self.folder / name)
        return Pooled(**upgraded_scores(arrays, "probabilities")) if arrays else None
