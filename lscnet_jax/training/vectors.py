"""Trees of arrays as vectors, so that the all-reduce and dispatch each see few arrays."""

from types import ModuleType
from typing import NamedTuple

import jax
import numpy as np

from lscnet_jax.models.variables import COLLECTIONS, Variables


def pack(tree: object, xp: ModuleType = np) -> jax.Array:
    leaves = [leaf.reshape(-1) for leaf in jax.tree.leaves(tree)]
    return xp.concatenate(leaves) if leaves else xp.zeros(0, np.float32)


def pack_from_cudnn(gradient: Variables) -> jax.Array:
    """`pack`, with one gather in place of a launch to transpose each convolution's gradient."""

    def outputs_first[Leaf: (np.ndarray, jax.Array)](leaf: Leaf) -> Leaf:
        """The order in which cuDNN writes it."""
        return leaf.transpose(3, 0, 1, 2) if leaf.ndim == 4 else leaf

    vector = pack(jax.tree.map(outputs_first, gradient), jax.numpy)
    places = unpack(np.arange(len(vector)), gradient)
    order = np.argsort(pack(jax.tree.map(outputs_first, places))).astype(np.int32)
    return vector.at[order].get(mode="promise_in_bounds", wrap_negative_indices=False)


def unpack(vector: np.ndarray | jax.Array, shapes: Variables) -> Variables:
    leaves, structure = jax.tree.flatten(shapes)
    ends = np.cumsum([leaf.size for leaf in leaves])
    pieces = [
        vector[end - x.size : end].reshape(x.shape) for x, end in zip(leaves, ends, strict=True)
    ]
    return structure.unflatten(pieces)


class Vectors[Vector: (np.ndarray, jax.Array)](NamedTuple):
    """A network's collections, in the order of `COLLECTIONS`."""

    params: Vector
    statistics: Vector
    normalisation: Vector

    @staticmethod
    def of(variables: Variables) -> Vectors[np.ndarray]:
        return Vectors(*(np.asarray(pack(variables.get(name, {}))) for name in COLLECTIONS))

    def variables(self, shapes: Variables) -> Variables:
        pairs = zip(COLLECTIONS, self, strict=True)
        return {name: unpack(vector, shapes[name]) for name, vector in pairs}
