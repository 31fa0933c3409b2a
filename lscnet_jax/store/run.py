"""A work folder: what the run is, and what each finished fold left behind."""

import dataclasses
import uuid
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from etils import epath

from lscnet_jax.config import Config, differences
from lscnet_jax.errors import StoreError
from lscnet_jax.features.frames import EXTRACTOR_VERSION
from lscnet_jax.store.bundle import Member, TrainedModel, Variables, encode_arrays, read_arrays
from lscnet_jax.store.catalog import Catalog, fold_slug
from lscnet_jax.store.changes import describe_changes
from lscnet_jax.store.files import (
    DamagedError,
    check_extractor,
    digest,
    locked,
    read_document,
    write_document,
    write_whole,
)
from lscnet_jax.store.migrations import VERSION

RUN = "run.json"
RESULTS, PREDICTIONS, REPORT = "results.json", "predictions.csv", "report.html"
_WHOLE_CLIP_SECONDS = 10


class Split(NamedTuple):
    """The folds that one model is trained, watched and tested on."""

    name: str
    train: list[str]
    validation: list[str]
    test: list[str]

    @property
    def scored(self) -> str:
        """The fold that a study compares on: the inner one, if any, to spare the test fold."""
        return (self.validation or self.test)[0]


class Outcome(NamedTuple):
    """What a finished model left behind, besides its weights."""

    test: np.ndarray
    """Uncalibrated probabilities for the test fold's clips, in the catalog's order."""
    validation: np.ndarray
    facts: dict[str, Any]
    """Curves, steps, seconds, devices, precision and size."""


@dataclass(frozen=True)
class Run:
    folder: epath.Path
    config: Config
    catalog: Catalog
    source: dict[str, Any]
    """Where the data was: `data`, `group_by` and `shards`."""
    start: dict[str, Any] | None = None
    """For fine-tuning, the starting model's `name`, `checksum`, `trained_on` and `sketches`."""
    begun_at_version: int = VERSION
    """The format version whose defaults and way of making folds this run keeps."""

    @classmethod
    def open(cls, folder: epath.Path) -> Self:
        if not (folder / RUN).exists():
            raise StoreError(f"{folder} is not a work folder: it has no {RUN}.")
        content = read_document(folder / RUN, "run")
        check_extractor(content["extractor"], folder)
        return cls(
            folder,
            Config.stored(content["config"]),
            Catalog.from_json(content),
            content["source"],
            content["start"],
            content["begun_at_version"],
        )

    def _start_identity(self) -> dict[str, str | None]:
        return {"init_from": self.start["checksum"] if self.start else None}

    def identity(self) -> dict[str, Any]:
        return self.config.identity() | {"data": self.catalog.identity()} | self._start_identity()

    def _refuse_another(self, stored: Self) -> None:
        if stored.identity() == self.identity():
            return
        same_runtime = dataclasses.replace(stored.config, runtime=self.config.runtime)
        unlike = differences(
            same_runtime.to_dict() | stored._start_identity(),
            self.config.to_dict() | self._start_identity(),
        )
        changes = describe_changes(stored.catalog, self.catalog)
        raise StoreError(
            f"{self.folder} holds another run, which is left as it is: "
            f"{'; '.join([*changes, *unlike])}. To train afresh, choose another --workdir; to go "
            f"on with that run, restore its {'data' if changes else 'settings'}."
        )

    def claim(self) -> None:
        """Make the folder this run's, unless it holds anything else."""
        with locked(self.folder / ".run.lock"):
            if (self.folder / RUN).exists():
                stored = self.open(self.folder)
                self._refuse_another(stored)
                if (stored.source, stored.catalog) == (self.source, self.catalog):
                    return
            elif taken := [
                name
                for name in (RESULTS, PREDICTIONS, REPORT, "folds")
                if (self.folder / name).exists()
            ]:
                raise StoreError(
                    f"{self.folder} has a {taken[0]} of no run. Choose another --workdir."
                )
            content = {
                "config": dataclasses.asdict(self.config),
                "begun_at_version": self.begun_at_version,
                "extractor": EXTRACTOR_VERSION,
                "source": self.source,
                "start": self.start,
                **self.catalog.to_json(),
            }
            write_document(self.folder / RUN, "run", content)

    @property
    def window_frames(self) -> int:
        """The window's length. For whole clips it is the longest clip's, up to ten seconds."""
        most = round(_WHOLE_CLIP_SECONDS / self.config.features.frame_seconds)
        return self.config.train.window_frames or min(int(self.catalog.frames.max()), most)

    def split(self, fold: str | None) -> Split:
        """The split that tests on `fold`, or with None the refit on all the data."""
        folds = self.catalog.folds
        if fold is None:
            return Split("refit", folds, [], [])
        if self.catalog.origin.given_split:
            inner = ["validation"] if "validation" in folds else []
        elif self.config.train.validation:
            inner = [folds[(folds.index(fold) + 1) % len(folds)]]
        else:
            inner = []
        return Split(fold_slug(fold), [f for f in folds if f not in (fold, *inner)], inner, [fold])

    def folder_of(self, split: Split) -> epath.Path:
        return self.folder / "folds" / split.name

    def is_finished(self, split: Split) -> bool:
        return (self.folder_of(split) / "outcome.json").exists()

    def finished_folds(self) -> list[str]:
        return [fold for fold in self.catalog.test_folds if self.is_finished(self.split(fold))]

    def finish(self, split: Split, variables: Variables, outcome: Outcome) -> None:
        """Store a finished model. The document that marks it finished comes last."""
        checksums = {}
        scores = {"test": outcome.test, "validation": outcome.validation}
        for name, arrays in (("weights", variables), ("probabilities", scores)):
            checksums[name] = digest(content := encode_arrays(arrays))
            path = self.folder_of(split) / f"{name}.safetensors"
            if name == "weights" and path.exists() and path.read_bytes() != content:
                # Without a sound outcome.json, nobody can tell that these are not the good ones.
                path.rename(path.with_name(f"replaced-{uuid.uuid4().hex[:8]}.safetensors"))
            write_whole(path, content)
        content = {"checksums": checksums, "facts": outcome.facts}
        write_document(self.folder_of(split) / "outcome.json", "outcome", content)

    def _read(self, split: Split, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
        folder = self.folder_of(split)
        content = read_document(folder / "outcome.json", "outcome")
        return read_arrays(folder / f"{name}.safetensors", content["checksums"][name]), content

    def facts(self, split: Split) -> dict[str, Any]:
        return read_document(self.folder_of(split) / "outcome.json", "outcome")["facts"]

    def weights(self, split: Split) -> Variables:
        return self._read(split, "weights")[0]

    def outcome(self, split: Split) -> Outcome:
        arrays, content = self._read(split, "probabilities")
        return Outcome(arrays["test"], arrays["validation"], content["facts"])

    def store_extra(self, split: Split, name: str, probabilities: np.ndarray) -> None:
        """Keep a finished model's probabilities under some other condition, such as noise."""
        folder, content = self.folder_of(split), encode_arrays({"probabilities": probabilities})
        write_whole(folder / f"{name}.safetensors", content)
        write_document(folder / f"{name}.json", "extra", {"checksum_of_arrays": digest(content)})

    def extra(self, split: Split, name: str) -> np.ndarray | None:
        """What `store_extra` kept, or None if it is missing or damaged."""
        folder = self.folder_of(split)
        try:
            checksum = read_document(folder / f"{name}.json", "extra")["checksum_of_arrays"]
            return read_arrays(folder / f"{name}.safetensors", checksum)["probabilities"]
        except (DamagedError, FileNotFoundError):
            return None

    def bare_model(self, variables: Variables) -> TrainedModel:
        """Some weights for this run's network as a model to score with: uncalibrated, no card."""
        config, members = self.config, [Member("", variables, frozenset())]
        return TrainedModel(
            config.features, config.model, self.window_frames, self.catalog.classes, members, 1, {}
        )

    def member(self, split: Split) -> Member:
        entries = [entry for entry in self.catalog.entries if entry.fold in split.train]
        seen = frozenset(name for entry in entries for name in entry.identities)
        sketches = frozenset(entry.sketch for entry in entries if entry.sketch)
        inherited = self.start or {}
        return Member(
            split.name,
            self.weights(split),
            seen.union(inherited.get("trained_on", ())),
            sketches.union(inherited.get("sketches", ())),
        )
