"""A work folder: which run it holds, and where each of its models lies."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from etils import epath

from lscnet_jax.config import Config, differences
from lscnet_jax.config.settings import Settings
from lscnet_jax.datasets.clips import is_background
from lscnet_jax.errors import StoreError
from lscnet_jax.features.frames import EXTRACTOR_VERSION
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.store.bundle import History, Member
from lscnet_jax.store.catalog import Catalog, CatalogDocument, DataRequest, fold_slug
from lscnet_jax.store.changes import describe_changes
from lscnet_jax.store.documents import check_extractor, read_document, write_document
from lscnet_jax.store.migrations import VERSION
from lscnet_jax.store.outcome import Outcome
from lscnet_jax.store.shards import Shards
from lscnet_jax.system.files import PathLike, as_path, digest, locked
from lscnet_jax.tasks.decision import DecisionRule
from lscnet_jax.tasks.task import task_named

RUN = "run.json"
RESULTS, PREDICTIONS, REPORT = "results.json", "predictions.csv", "report.html"
_WHOLE_CLIP_SECONDS = 10


def task_name_of(config: Config, catalog: Catalog) -> str:
    """The task that a model is trained for."""
    lays_over = config.augment.overlay_probability and any(map(is_background, catalog.classes))
    return "foreground" if catalog.task == "single" and lays_over else catalog.task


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


@dataclass(frozen=True, kw_only=True)
class Start(History):
    """The model that a run fine-tunes."""

    checksum: str


@dataclass(frozen=True)
class _Document:
    config: Settings
    begun_at_version: int
    extractor: int
    request: DataRequest
    shards: str
    start: Start | None
    catalog: CatalogDocument
    chosen: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    folder: epath.Path
    config: Config
    catalog: Catalog
    request: DataRequest
    shards_folder: str
    start: Start | None = None
    begun_at_version: int = VERSION
    """The format version whose defaults and way of making folds this run keeps."""
    chosen: tuple[str, ...] = ()
    """The settings that were chosen from the data, in words."""

    @classmethod
    def on(
        cls, shards: Shards, config: Config, folder: PathLike, start: Start | None = None
    ) -> Self:
        return cls(
            as_path(folder), config, shards.catalog, shards.request, str(shards.folder), start
        )

    @classmethod
    def open(cls, folder: epath.Path) -> Self:
        if not (folder / RUN).exists():
            raise StoreError(f"{folder} is not a work folder: it has no {RUN}.")
        stored = read_document(folder / RUN, "run", _Document)
        check_extractor(stored.extractor, folder)
        return cls(
            folder,
            Config.stored(stored.config),
            Catalog.from_document(stored.catalog),
            stored.request,
            stored.shards,
            stored.start,
            stored.begun_at_version,
            stored.chosen,
        )

    def _start_identity(self) -> dict[str, str | None]:
        return {"init_from": self.start.checksum if self.start else None}

    def identity(self) -> str:
        """A hash of all that the run's results depend on."""
        data = {"data": dataclasses.asdict(self.catalog.identity())}
        return digest(self.config.identity() | data | self._start_identity())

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

    def _refuse_foreign_files(self) -> None:
        for name in (RESULTS, PREDICTIONS, REPORT, "folds"):
            if (self.folder / name).exists():
                raise StoreError(f"{self.folder} has a {name} of no run. Choose another --workdir.")

    def claim(self) -> None:
        """Make the folder this run's, unless it holds anything else."""
        with locked(self.folder / ".run.lock"):
            if not (self.folder / RUN).exists():
                self._refuse_foreign_files()
            else:
                self._refuse_another(stored := self.open(self.folder))
                if dataclasses.replace(stored, config=self.config) == self:
                    return
            document = _Document(
                self.config.to_dict(),
                self.begun_at_version,
                EXTRACTOR_VERSION,
                self.request,
                self.shards_folder,
                self.start,
                self.catalog.to_document(),
                self.chosen,
            )
            write_document(self.folder / RUN, "run", document)

    @property
    def window_frames(self) -> int:
        """The window's length. For whole clips it is the longest clip's, up to ten seconds."""
        most = round(_WHOLE_CLIP_SECONDS / self.config.features.frame_seconds)
        return self.config.train.window_frames or min(int(self.catalog.frames.max()), most)

    @cached_property
    def task_name(self) -> str:
        return task_name_of(self.config, self.catalog)

    @cached_property
    def blueprint(self) -> Blueprint:
        features, model, is_timed = (
            self.config.features,
            self.config.model,
            task_named(self.task_name).IS_TIMED,
        )
        return Blueprint(features, model, self.window_frames, len(self.catalog.classes), is_timed)

    @cached_property
    def untuned_rule(self) -> DecisionRule:
        """The decision rule before anything is fitted to predictions."""
        blueprint, classes = self.blueprint, self.catalog.classes
        rule = DecisionRule.untuned(
            self.task_name, classes, blueprint.window_s, blueprint.ignores_gain
        )
        if not blueprint.is_timed or self.catalog.has_soundscapes:
            return rule
        return rule.for_the_field(len(classes), blueprint.model.is_pretrained)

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

    def outcome(self, split: Split) -> Outcome:
        return Outcome(self.folder_of(split))

    def finished_folds(self) -> list[str]:
        return [fold for fold in self.catalog.test_folds if self.outcome(self.split(fold)).exists()]

    def member(self, split: Split) -> Member:
        entries = [entry for entry in self.catalog.entries if entry.fold in split.train]
        inherited = self.start or History("")
        names = {name for entry in entries for name in entry.identities}.union(inherited.trained_on)
        sketches = {entry.sketch for entry in entries if entry.sketch}.union(inherited.sketches)
        history = History(split.name, sorted(names), sorted(sketches))
        return Member(history, self.outcome(split).weights(), self.outcome(split).references())
