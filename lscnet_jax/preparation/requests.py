"""The user's words for a data set, and reading what they name."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from lscnet_jax import datasets
from lscnet_jax.datasets.clips import Dataset
from lscnet_jax.errors import ConfigError
from lscnet_jax.store.cache import DOWNLOAD_FOLDER
from lscnet_jax.store.catalog import DataRequest
from lscnet_jax.store.shards import MANIFEST
from lscnet_jax.system import files
from lscnet_jax.system.files import PathLike

Columns = Mapping[str, str] | str | None
"""Roles to a table's headings, as a mapping or as `--columns` is written."""
Paths = PathLike | Sequence[PathLike]


def is_prepared(data: PathLike) -> bool:
    return files.is_remote(data) or (Path(data).expanduser() / MANIFEST).is_file()


def _from_anywhere(given: PathLike) -> str:
    text, path = os.fspath(given), Path(given).expanduser()
    if files.is_remote(text):
        return text
    return text.lower() if datasets.is_name(text) else str(path.parent.resolve() / path.name)


def _listed(paths: Paths | None) -> list[str]:
    return list(
        map(_from_anywhere, [paths] if isinstance(paths, str | os.PathLike) else paths or [])
    )


def request_for(
    data: Paths,
    group_by: str | None = None,
    columns: Columns = None,
    task: str | None = None,
    background: Paths | None = None,
) -> DataRequest:
    """In a form that holds from any folder."""
    if not (names := _listed(data)):
        raise ConfigError("--data names nothing.")
    columns = datasets.parse_columns(columns) if isinstance(columns, str) else columns
    request = DataRequest(
        names[0],
        group_by,
        dict(columns) if columns else None,
        tuple(names[1:]),
        task,
        tuple(_listed(background)),
    )
    if (prepared := next(filter(is_prepared, names), None)) and request != DataRequest(prepared):
        raise ConfigError(
            f"{prepared} is prepared already: more --data, --background, --task, --group-by and "
            "--columns need the audio."
        )
    return request


def downloads_of(cache: PathLike | None) -> Path:
    return files.local_cache_folder(cache) / DOWNLOAD_FOLDER


def read_requested(request: DataRequest, cache: PathLike | None) -> Dataset:
    return datasets.read_dataset(
        request.names,
        downloads_of(cache),
        group_by=request.group_by,
        columns=request.columns,
        task=request.task,
        background=request.background,
    )


def read_annotated(request: DataRequest, cache: PathLike | None) -> Dataset:
    """Whole recordings with their events."""
    if is_prepared(request.data):
        raise ConfigError(f"{request.data} is prepared already, and events need the audio.")
    return datasets.read_annotated(request.names, downloads_of(cache), columns=request.columns)


def read_marked(request: DataRequest, cache: PathLike | None) -> Dataset:
    """Reviewed spans and tagged clips as they are, and other timed rows as events."""
    if not is_prepared(request.data):
        as_it_is = read_requested(dataclasses.replace(request, group_by="none"), cache)
        if as_it_is.task != "single":
            return as_it_is
    return read_annotated(request, cache)
