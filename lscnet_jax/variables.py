"""A network's variables: their shapes, first values, and a flat layout for the optimiser."""

import functools
import math
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from lscnet_jax.config import ModelConfig
from lscnet_jax.models import kernels
from lscnet_jax.models.networks import Network

Tree = dict[str, Any]


def shapes_of(network: Network, channels: int) -> Tree:
    return _shapes(network.config, network.classes, channels)


@functools.cache
def _shapes(config: ModelConfig, classes: int, channels: int) -> Tree:
    network = Network(config, classes)
    example = jax.ShapeDtypeStruct((1, 8, 8, channels), np.float32)
    with kernels.plain():
        return dict(jax.eval_shape(lambda x: network.init(jax.random.key(0), x), example))


def initial_values(shapes: Tree, rng: np.random.Generator) -> Tree:
    """He's initialisation, drawn with NumPy: nothing to compile, and alike on every platform."""

    def draw(path: tuple[str, ...], like: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[-1] != "kernel":
            return np.full(like.shape, path[-1] in ("scale", "variance", "bandwidth"), np.float32)
        gain = 2 if like.ndim == 4 else 1
        deviation = math.sqrt(gain / math.prod(like.shape[:-1]))
        return rng.normal(0, deviation, like.shape).astype(np.float32)

    flat = sorted(traverse_util.flatten_dict(shapes).items())
    return traverse_util.unflatten_dict({path: draw(path, like) for path, like in flat})


def count_parameters(network: Network, channels: int) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(shapes_of(network, channels)["params"]))


def count_macs(network: Network, window_shape: tuple[int, int, int]) -> int:
    """Multiply-accumulates of the convolutions and dense layers, for one window."""
    return _macs(network.config, network.classes, window_shape)


@functools.cache
def _macs(config: ModelConfig, classes: int, window_shape: tuple[int, int, int]) -> int:
    network = Network(config, classes)
    example = jax.ShapeDtypeStruct((1, *window_shape), np.float32)
    with kernels.plain():
        traced = jax.make_jaxpr(network.apply)(shapes_of(network, window_shape[-1]), example)
    macs = 0
    for equation in traced.eqns:
        if equation.primitive.name in ("conv_general_dilated", "dot_general"):
            kernel: Any = equation.invars[1].aval
            output: Any = equation.outvars[0].aval
            macs += output.size * math.prod(kernel.shape[:-1])
    return macs


def pack(tree: Tree, xp: Any = np) -> Any:
    """All leaves as one vector: the optimiser, the all-reduce and dispatch each see one array."""
    return xp.concatenate([leaf.reshape(-1) for leaf in jax.tree.leaves(tree)])


def unpack(vector: Any, shapes: Tree) -> Tree:
    leaves, structure = jax.tree.flatten(shapes)
    ends = np.cumsum([leaf.size for leaf in leaves])
    pieces = [
        vector[end - x.size : end].reshape(x.shape) for x, end in zip(leaves, ends, strict=True)
    ]
    return structure.unflatten(pieces)
