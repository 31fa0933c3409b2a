"""The network that a blueprint describes: building it, running it and measuring it."""

import functools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.typing import DTypeLike

from lscnet_jax.config import ModelConfig, flatten, parts
from lscnet_jax.config.sections import EFFICIENTAT, TAGGER
from lscnet_jax.errors import ConfigError
from lscnet_jax.models import kernels, network
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.network import Network, Output
from lscnet_jax.models.pretrained import Pretrained, Tagger
from lscnet_jax.models.scratch import BuiltIn, Own
from lscnet_jax.models.variables import COLLECTIONS, Variables

_FAMILIES: dict[str, type[Network]] = {
    "lscnet": BuiltIn,
    "scnet": BuiltIn,
    EFFICIENTAT: Pretrained,
    TAGGER: Tagger,
}


def family_of(config: ModelConfig) -> type[Network]:
    return _FAMILIES.get(config.architecture, Own)


def network_of(blueprint: Blueprint, dtype: DTypeLike = jnp.float32) -> Network:
    return family_of(blueprint.model)(
        blueprint.model, blueprint.class_count, dtype, blueprint.is_timed
    )


@functools.cache
def shapes_of(blueprint: Blueprint) -> Variables:
    return network.shapes_of(network_of(blueprint), blueprint.window_shape)


def initial_variables(blueprint: Blueprint, rng: np.random.Generator) -> Variables:
    empty = {name: {} for name in COLLECTIONS}
    variables = empty | network_of(blueprint).initial_variables(
        shapes_of(blueprint), blueprint.window_shape, rng
    )
    head = variables["params"]["head"]
    head["bias"] = head["bias"] + blueprint.initial_bias
    return variables


def infer(blueprint: Blueprint, variables: Variables, x: jax.Array) -> Output:
    """At full float32 precision on every platform."""
    with jax.default_matmul_precision("highest"):
        return network_of(blueprint).apply(variables, x)  # pyright: ignore[reportReturnType]


def check_weights(blueprint: Blueprint, variables: Variables) -> None:
    """Refuse weights that the user's own network, as it is now, does not fit."""
    if not parts.is_part(name := blueprint.model.architecture):
        return
    stored, wanted = (
        {path: np.shape(leaf) for path, leaf in flatten(tree).items()}
        for tree in (variables, shapes_of(blueprint))
    )
    for path in sorted(stored.keys() | wanted.keys()):
        if stored.get(path) != wanted.get(path):
            raise ConfigError(
                f"{name} no longer fits the stored weights: {path} has the shape "
                f"{stored.get(path)} there, and {wanted.get(path)} in the code."
            )


def embedding_size(blueprint: Blueprint) -> int:
    return shapes_of(blueprint)["params"]["head"]["kernel"].shape[0]


@functools.cache
def count_steps(blueprint: Blueprint) -> int:
    example = jax.ShapeDtypeStruct((1, *blueprint.window_shape), np.float32)
    with kernels.plain():
        return jax.eval_shape(
            functools.partial(infer, blueprint), shapes_of(blueprint), example
        ).steps.shape[1]


def count_parameters(blueprint: Blueprint) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(shapes_of(blueprint)["params"]))


def _products(jaxpr: core.Jaxpr) -> Iterator[int]:
    for equation in jaxpr.eqns:
        atoms = (*equation.invars, *equation.outvars)
        shapes: list[tuple[int, ...]] = [getattr(each.aval, "shape", ()) for each in atoms]
        numbers = equation.params.get("dimension_numbers")
        if numbers and equation.primitive.name == "conv_general_dilated":
            yield math.prod(shapes[2]) * math.prod(shapes[1]) // shapes[1][int(numbers.rhs_spec[0])]
        elif numbers and equation.primitive.name == "dot_general":
            yield math.prod(shapes[2]) * math.prod(shapes[0][int(axis)] for axis in numbers[0][0])
        for value in equation.params.values():
            if isinstance(value, core.Jaxpr):
                yield equation.params.get("length", 1) * sum(_products(value))


@functools.cache
def count_macs(blueprint: Blueprint) -> int:
    """Multiply-accumulates of the convolutions and dense layers, for one window."""
    example = jax.ShapeDtypeStruct((1, *blueprint.window_shape), np.float32)
    with kernels.plain():
        traced = jax.make_jaxpr(functools.partial(infer, blueprint))(shapes_of(blueprint), example)
    return sum(_products(traced))
