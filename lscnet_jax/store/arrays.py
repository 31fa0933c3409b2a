"""Nested arrays as safetensors, which hold no code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from etils import epath

from lscnet_jax.config import flatten
from lscnet_jax.errors import DamagedError
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.documents import read_document, write_document
from lscnet_jax.system.files import digest, write_whole


def encode_arrays(tree: Mapping[str, object]) -> bytes:
    return safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in flatten(tree).items()})


def read_arrays(path: epath.Path, checksum: str) -> Variables:
    content = path.read_bytes() if path.exists() else b""
    if digest(content) != checksum:
        raise DamagedError(f"{path} is missing or damaged: its checksum does not match.")
    tree: Variables = {}
    for name, array in safetensors.numpy.load(content).items():
        *parents, leaf = name.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = array.astype(np.float32) if array.dtype == np.float16 else array
    return tree


@dataclass(frozen=True)
class _Kept:
    checksum_of_arrays: str


def write_checked(path: epath.Path, tree: Mapping[str, object]) -> None:
    """As `path`.safetensors, with the checksum in `path`.json."""
    content = encode_arrays(tree)
    write_whole(path.with_name(f"{path.name}.safetensors"), content)
    write_document(path.with_name(f"{path.name}.json"), "extra", _Kept(digest(content)))


def read_checked(path: epath.Path) -> Variables | None:
    """What `write_checked` wrote, or None if it is missing or damaged."""
    try:
        stored = read_document(path.with_name(f"{path.name}.json"), "extra", _Kept)
        return read_arrays(path.with_name(f"{path.name}.safetensors"), stored.checksum_of_arrays)
    except DamagedError, FileNotFoundError:
        return None


def as_tree(rows: Sequence[Sequence[np.ndarray]]) -> Variables:
    return {str(i): {str(j): array for j, array in enumerate(row)} for i, row in enumerate(rows)}


def as_rows(tree: Variables) -> list[tuple[np.ndarray, ...]]:
    rows = (tree[str(i)] for i in range(len(tree)))
    return [tuple(row[str(j)] for j in range(len(row))) for row in rows]
