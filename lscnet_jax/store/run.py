"""A work folder: what the run is, and what each finished fold left behind."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from etils import epath

from lscnet_jax.config import Config, differences
from lscnet_jax.errors import StoreError
from lscnet_jax.store.bundle import Member, Variables, encode_arrays, read_arrays
from lscnet_jax.store.catalog import Catalog, fold_slug
from lscnet_jax.store.files import (
    DamagedError,
    digest,
    locked,
    read_document,
    write_document,
    write_whole,
)

VERSION = 1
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
    """For fine-tuning, the starting model's `name`, `checksum` and what it was `trained_on`."""

    @classmethod
    def open(cls, folder: epath.Path) -> Self:
        if not (folder / RUN).exists():
            raise StoreError(f"{folder} is not a work folder: it has no {RUN}.")
        content = read_document(folder / RUN, "run", VERSION)
        config = Config().override(content["config"])
        return cls(folder, config, Catalog.from_json(content), content["source"], content["start"])

    def identity(self) -> dict[str, Any]:
        settings = {k: v for k, v in self.config.to_dict().items() if k != "runtime"}
        start = self.start and self.start["checksum"]
        return settings | {"data": self.catalog.identity(), "init_from": start}

    def claim(self) -> None:
        """Make the folder this run's, unless it holds anything else."""
        with locked(self.folder / ".run.lock"):
            if (self.folder / RUN).exists():
                stored = self.open(self.folder)
                if unlike := differences(stored.identity(), self.identity()):
                    raise StoreError(
                        f"{self.folder} holds another run, which is left as it is: "
                        f"{'; '.join(unlike)}. Choose another --workdir."
                    )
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
                "source": self.source,
                "start": self.start,
                **self.catalog.to_json(),
            }
            write_document(self.folder / RUN, "run", VERSION, content)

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
        inner = (
            [folds[(folds.index(fold) + 1) % len(folds)]] if self.config.train.validation else []
        )
        return Split(fold_slug(fold), [f for f in folds if f not in (fold, *inner)], inner, [fold])

    def folder_of(self, split: Split) -> epath.Path:
        return self.folder / "folds" / split.name

    def is_finished(self, split: Split) -> bool:
        return (self.folder_of(split) / "outcome.json").exists()

    def finished_folds(self) -> list[str]:
        return [fold for fold in self.catalog.folds if self.is_finished(self.split(fold))]

    def finish(self, split: Split, variables: Variables, outcome: Outcome) -> None:
        """Store a finished model. The document that marks it finished comes last."""
        checksums = {}
        scores = {"test": outcome.test, "validation": outcome.validation}
        for name, arrays in (("weights", variables), ("probabilities", scores)):
            checksums[name] = digest(content := encode_arrays(arrays))
            write_whole(self.folder_of(split) / f"{name}.safetensors", content)
        content = {"checksums": checksums, "facts": outcome.facts}
        write_document(self.folder_of(split) / "outcome.json", "outcome", VERSION, content)

    def _read(self, split: Split, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
        folder = self.folder_of(split)
        content = read_document(folder / "outcome.json", "outcome", VERSION)
        return read_arrays(folder / f"{name}.safetensors", content["checksums"][name]), content

    def outcome(self, split: Split) -> Outcome:
        arrays, content = self._read(split, "probabilities")
        return Outcome(arrays["test"], arrays["validation"], content["facts"])

    def store_extra(self, split: Split, name: str, probabilities: np.ndarray) -> None:
        """Keep a finished model's probabilities under some other condition, such as noise."""
        folder, content = self.folder_of(split), encode_arrays({"probabilities": probabilities})
        write_whole(folder / f"{name}.safetensors", content)
        write_document(
            folder / f"{name}.json", "extra", VERSION, {"checksum_of_arrays": digest(content)}
        )

    def extra(self, split: Split, name: str) -> np.ndarray | None:
        """What `store_extra` kept, or None if it is missing or damaged."""
        folder = self.folder_of(split)
        try:
            checksum = read_document(folder / f"{name}.json", "extra", VERSION)[
                "checksum_of_arrays"
            ]
            return read_arrays(folder / f"{name}.safetensors", checksum)["probabilities"]
        except (DamagedError, FileNotFoundError):
            return None

    def member(self, split: Split) -> Member:
        entries = (entry for entry in self.catalog.entries if entry.fold in split.train)
        seen = {name for entry in entries for name in entry.identities}
        inherited = self.start["trained_on"] if self.start else []
        return Member(split.name, self._read(split, "weights")[0], frozenset(seen.union(inherited)))
