"""Nested arrays as safetensors, which hold no code."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy
from etils import epath

from lscnet_jax.config import flatten
from lscnet_jax.errors import DamagedError
from lscnet_jax.models.variables import Variables
from lscnet_jax.system.files import digest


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
