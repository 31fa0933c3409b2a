"""A study's work folder: which study it holds, and the folders of its runs."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from etils import epath

from lscnet_jax.config import Config, differences
from lscnet_jax.config.presets import as_of
from lscnet_jax.errors import StoreError
from lscnet_jax.store.catalog import Catalog, CatalogIdentity
from lscnet_jax.store.changes import describe_changes
from lscnet_jax.store.documents import read_document, write_document
from lscnet_jax.store.migrations import VERSION
from lscnet_jax.store.run import RUN, Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.studies.plans import Study
from lscnet_jax.system import files
from lscnet_jax.system.files import PathLike
from lscnet_jax.training import resuming
from lscnet_jax.training.recipes import Recipe

_MARKER = "identity.json"


@dataclass(frozen=True)
class _Identity:
    study: str
    data: CatalogIdentity


def _any_run(folder: epath.Path) -> Run | None:
    """One of a study's runs. All have the same clips, folds and `begun_at_version`."""
    path = next(iter(folder.glob(f"runs/*/{RUN}")), None)
    return Run.open(path.parent) if path else None


def _default_folder(plan: Study, settings: Config, catalog: Catalog) -> epath.Path:
    settings_identity = settings.identity() | {"runtime": dataclasses.asdict(settings.runtime)}
    name = f"{catalog.origin.name} {plan.name}"
    starts = sorted({each.start.record.checksum for each in plan.recipes.values() if each.start})
    identity = [settings_identity, dataclasses.asdict(catalog.identity()), *starts]
    return resuming.default_folder(name, files.digest(identity))


@dataclass(frozen=True)
class StudyFolder:
    folder: epath.Path
    settings: Config
    """What the variants start from."""
    earlier: Run | None = None
    """One of its runs, if an earlier release began the study."""

    @classmethod
    def todays(
        cls, workdir: PathLike | None, plan: Study, settings: Config, catalog: Catalog
    ) -> Self:
        """`workdir`, or this request's default folder."""
        folder = files.as_path(workdir) if workdir else _default_folder(plan, settings, catalog)
        return cls(folder, settings)

    @classmethod
    def continued(
        cls,
        workdir: PathLike | None,
        data_name: str,
        plan: Study,
        settings: Config,
        overridden: Collection[str],
        shards_with: resuming.ShardsWith,
    ) -> Self | None:
        """The folder in which an earlier release began this request, if any."""
        name = f"{data_name} {plan.name}"
        for folder in [files.as_path(workdir)] if workdir else resuming.namesakes(name):
            if not (run := _any_run(folder)) or run.begun_at_version == VERSION:
                continue
            found = cls(folder, as_of(settings, run.begun_at_version, overridden), run)
            if workdir or found._is_default_of(plan, run, shards_with):
                kept = differences(found.settings.to_dict(), settings.to_dict())
                resuming.warn_of_earlier_release(folder, kept)
                return found
        return None

    def _is_default_of(self, plan: Study, run: Run, shards_with: resuming.ShardsWith) -> bool:
        """The settings are matched first, so that no features are extracted for another study."""
        if _default_folder(plan, self.settings, run.catalog) != self.folder:
            return False
        if not (shards := shards_with(run.config.features)):
            return False
        return self.arranged(shards).catalog.identity() == run.catalog.identity()

    def arranged(self, shards: Shards) -> Shards:
        return resuming.in_folds_of(self.earlier, shards) if self.earlier else shards

    def runs(self, recipe: Recipe, shards: Shards, seeds: int) -> list[Run]:
        """A variant's runs. Each has a folder named by its content, so none is ever done twice."""
        if self.earlier:
            first = Run.on(shards, recipe.config, self.folder, recipe.start_record)
            first = dataclasses.replace(first, begun_at_version=self.earlier.begun_at_version)
        else:
            first = recipe.run_on(shards, self.folder)
            first = dataclasses.replace(first, config=first.config.in_effect())
        config, runs = first.config, []
        for seed in range(config.train.seed, config.train.seed + seeds):
            run = dataclasses.replace(first, config=config.override({"train.seed": seed}))
            runs.append(dataclasses.replace(run, folder=self.folder / "runs" / run.identity()))
        return runs

    def claim(self, plan: Study, catalog: Catalog) -> None:
        """Make the folder this study's, unless it holds anything else."""
        if (self.folder / RUN).exists():
            raise StoreError(
                f"{self.folder} holds a training run. Choose another --workdir for the study."
            )
        identity = _Identity(plan.name, catalog.identity())
        if not (marker := self.folder / _MARKER).exists():
            if taken := list(self.folder.glob("study.*")):
                raise StoreError(f"{taken[0]} belongs to no study. Choose another --workdir.")
            write_document(marker, "study", identity)
        elif (stored := read_document(marker, "study", _Identity)) != identity:
            unlike = differences(dataclasses.asdict(stored), dataclasses.asdict(identity))
            run = _any_run(self.folder)
            changes = describe_changes(run.catalog, catalog) if run else []
            raise StoreError(
                f"{self.folder} holds another study: {'; '.join(changes or unlike)}. Choose "
                "another --workdir."
            )
