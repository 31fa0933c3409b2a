"""Clips and their folds, from a data set's name or from a path recognised by its content."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from lscnet_jax.audio.finding import find_audio
from lscnet_jax.datasets import download, official
from lscnet_jax.datasets.clips import Dataset, groups_from_names
from lscnet_jax.datasets.columns import parse_columns
from lscnet_jax.datasets.demo import make_demo
from lscnet_jax.datasets.folder import read_folder
from lscnet_jax.datasets.labels import as_text
from lscnet_jax.datasets.slices import group_slices
from lscnet_jax.datasets.table import read_table
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import log

__all__ = ["NAMES", "is_name", "parse_columns", "read_dataset"]

NAMES = ("demo", "esc10", "esc50", "urbansound8k")


def is_name(data: str) -> bool:
    """Whether `data` means a built-in data set. A path that exists wins over a name."""
    return data.lower() in NAMES and not Path(data).exists()


def read_dataset(
    data: str,
    downloads: Path,
    *,
    group_by: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Dataset:
    """Read a named data set, kept below `downloads`, or a release, class folders or a CSV.

    `columns` says which heading of a CSV file plays which role, as `parse_columns` gives it.
    `group_by` is a pattern that finds each clip's group in its file name. Without it, slices of one
    recording are recognised by their names, unless it is "none".
    """
    path = Path(data).expanduser()
    if columns and (not path.is_file() or path.name in official.TABLE_NAMES):
        raise DataError(f"--columns is for your own CSV file, and {data} is not one.")
    dataset = _by_name(data.lower(), downloads) if is_name(data) else _by_content(data, columns)
    dataset = _with_groups(dataset, group_by)
    for note in dataset.origin.notes:
        log.info("%s", note)
    return dataset


def _with_groups(dataset: Dataset, group_by: str | None) -> Dataset:
    if group_by is None:
        has_folds = dataset.clips[0].fold and not dataset.origin.given_split
        return dataset if has_folds else group_slices(dataset)
    if group_by.lower() == "none":
        return dataset
    pairs = zip(dataset.clips, groups_from_names(dataset.clips, group_by), strict=True)
    clips = [dataclasses.replace(clip, group=as_text(group)) for clip, group in pairs]
    return Dataset(dataset.origin, clips)


def _by_name(name: str, downloads: Path) -> Dataset:
    if name == "demo":
        return make_demo(downloads)
    release = download.URBANSOUND8K_RELEASE if name == "urbansound8k" else download.ESC50_RELEASE
    return official.read_release(download.fetch(release, downloads), only_esc10=name == "esc10")


def _by_content(data: str, columns: Mapping[str, str] | None) -> Dataset:
    path = Path(data).expanduser()
    if path.is_file():
        path = path.parent.resolve() / path.name
        if path.name in official.TABLE_NAMES:
            return official.read_release(path)
        return read_table(path, columns)
    if not path.is_dir():
        raise DataError(f"{data} is no file or folder, nor one of the names {', '.join(NAMES)}.")
    path = path.resolve()
    if table := official.find_table(path):
        return official.read_release(table)
    files = find_audio(path)
    return official.read_first_esc_release(path, files) or read_folder(path, files)
