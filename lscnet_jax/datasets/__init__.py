"""Clips and their folds, from a data set's name or from a path recognised by its content."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from lscnet_jax.audio.finding import find_audio
from lscnet_jax.datasets import download, official
from lscnet_jax.datasets.annotated import read_annotated_folder
from lscnet_jax.datasets.background import with_background
from lscnet_jax.datasets.clips import TASKS, Dataset, groups_from_names
from lscnet_jax.datasets.columns import parse_columns
from lscnet_jax.datasets.demo import make_demo
from lscnet_jax.datasets.folder import read_folder
from lscnet_jax.datasets.joining import join
from lscnet_jax.datasets.labels import as_text
from lscnet_jax.datasets.slices import group_slices
from lscnet_jax.datasets.stretches import in_stretches
from lscnet_jax.datasets.table import read_table
from lscnet_jax.datasets.tasks import with_task
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import log

__all__ = ["NAMES", "TASKS", "is_name", "parse_columns", "read_annotated", "read_dataset"]

NAMES = ("demo", "esc10", "esc50", "urbansound8k")


def is_name(data: str) -> bool:
    """Whether `data` means a built-in data set. A path that exists wins over a name."""
    return data.lower() in NAMES and not Path(data).exists()


def read_dataset(
    data: str | Sequence[str],
    downloads: Path,
    *,
    group_by: str | None = None,
    columns: Mapping[str, str] | None = None,
    task: str | None = None,
    background: Sequence[str] = (),
) -> Dataset:
    """Read and join named data sets, kept below `downloads`, releases, folders and tables.

    `columns` says which heading of a table plays which role, as `parse_columns` gives it.
    `group_by` is a pattern that finds each clip's group in its file name. Without it, slices of one
    recording are recognised by their names, unless it is "none".
    `task` overrules the task that follows from the data.
    `background` names files or folders of sound that has none of the classes.
    """
    dataset = _read_joined(data, downloads, group_by, columns or {}, task)
    return _announced(with_background(in_stretches(dataset), background))


def read_annotated(
    data: str | Sequence[str], downloads: Path, *, columns: Mapping[str, str] | None = None
) -> Dataset:
    """Read events to score a detector against. Unlike for training, no recording is cut up."""
    return _announced(_read_joined(data, downloads, "none", columns or {}, "events"))


def _announced(dataset: Dataset) -> Dataset:
    for note in dataset.origin.notes:
        log.info("%s", note)
    return dataset


def _read_joined(
    data: str | Sequence[str],
    downloads: Path,
    group_by: str | None,
    columns: Mapping[str, str],
    task: str | None,
) -> Dataset:
    names = [data] if isinstance(data, str) else list(dict.fromkeys(data))
    if not names:
        raise DataError("--data names nothing.")
    if task is not None and task not in TASKS:
        raise DataError(f"--task is one of {', '.join(TASKS)}, and not {task!r}.")
    parts = _read_parts(names, downloads, columns, task)
    return with_task(join([_with_groups(part, group_by) for part in parts]), task)


def _read_parts(
    names: list[str], downloads: Path, columns: Mapping[str, str], task: str | None
) -> list[Dataset]:
    def is_own_table(name: str) -> bool:
        path = Path(name).expanduser()
        return path.is_file() and path.name not in official.TABLE_NAMES

    refusal = DataError(
        f"--columns is for your own CSV file or annotation files, and {names[0]} is not one."
    )
    if columns and all(map(is_name, names)):  # Before anything is downloaded.
        raise refusal
    parts = [
        _by_name(name.lower(), downloads)
        if is_name(name)
        else _by_content(name, columns, task, is_alone=len(names) == 1)
        for name in names
    ]
    has_events = any(clip.events is not None for part in parts for clip in part.clips)
    if columns and not has_events and not any(map(is_own_table, names)):
        raise refusal
    return parts


def _with_groups(dataset: Dataset, group_by: str | None) -> Dataset:
    if group_by is None:
        has_folds = dataset.clips[0].fold and not dataset.origin.given_split
        return dataset if has_folds else group_slices(dataset)
    if group_by.lower() == "none":
        return dataset
    pairs = zip(dataset.clips, groups_from_names(dataset.clips, group_by), strict=True)
    clips = [dataclasses.replace(clip, group=as_text(group)) for clip, group in pairs]
    return Dataset(dataset.origin, clips, dataset.task)


def _by_name(name: str, downloads: Path) -> Dataset:
    if name == "demo":
        return make_demo(downloads)
    release = download.URBANSOUND8K_RELEASE if name == "urbansound8k" else download.ESC50_RELEASE
    return official.read_release(download.fetch(release, downloads), only_esc10=name == "esc10")


def _by_content(
    data: str, columns: Mapping[str, str], task: str | None, *, is_alone: bool
) -> Dataset:
    path = Path(data).expanduser()
    if path.is_file():
        path = path.parent.resolve() / path.name
        if path.name in official.TABLE_NAMES:
            return official.read_release(path)
        return read_table(path, columns, task, must_fit_columns=is_alone)
    if not path.is_dir():
        raise DataError(f"{data} is no file or folder, nor one of the names {', '.join(NAMES)}.")
    path = path.resolve()
    if table := official.find_table(path):
        return official.read_release(table)
    files = find_audio(path)
    return (
        official.read_first_esc_release(path, files)
        or read_annotated_folder(path, files, columns, task)
        or read_folder(path, files)
    )
