"""The compiled training step: one program for all folds, mapped over every device."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from lscnet_jax.config import Config
from lscnet_jax.models.kernels import Batch
from lscnet_jax.models.networks import Network
from lscnet_jax.training.augment import make_example
from lscnet_jax.training.sampler import Examples, Rates
from lscnet_jax.variables import Tree, pack, shapes_of, unpack

AXIS = "devices"


class State(NamedTuple):
    """One fold's model and optimiser, in flat vectors."""

    params: Any
    statistics: Any
    normalisation: Any
    first_moment: Any
    second_moment: Any
    step: Any

    @classmethod
    def initial(cls, variables: Tree) -> "State":
        params, statistics = pack(variables["params"]), pack(variables["batch_stats"])
        zeros, normalisation = np.zeros_like(params), pack(variables["normalisation"])
        return cls(params, statistics, normalisation, zeros, zeros, np.int32(0))

    def variables(self, shapes: Tree) -> Tree:
        vectors = {
            "params": self.params,
            "batch_stats": self.statistics,
            "normalisation": self.normalisation,
        }
        return {name: unpack(vector, shapes[name]) for name, vector in vectors.items()}


class Inputs(NamedTuple):
    """One device's part of one step."""

    examples: Examples
    offset: Any
    frames: Any
    """Where on the tape each source's clip lies."""
    weight: Any
    """1 for an example, 0 for a filler that evens out the devices."""
    rates: Rates


class Program(NamedTuple):
    """All that the compiled step depends on."""

    config: Config
    classes: int
    window: int
    precision: str
    has_fillers: bool

    @property
    def network(self) -> Network:
        return Network(self.config.model, self.classes, jnp.dtype(self.precision))

    @property
    def shapes(self) -> Tree:
        return shapes_of(self.network, len(self.config.features.inputs))


def _step(program: Program, tape: Array, state: State, inputs: Inputs) -> tuple[State, Array]:
    config, shapes, examples = program.config, program.shapes, inputs.examples
    normalisation = unpack(state.normalisation, shapes["normalisation"])
    shape = {"window": program.window, "bands": config.features.frame_shape[0]}
    make = functools.partial(make_example, tape, config=config.augment, **shape)
    x, shares = jax.vmap(make)(
        inputs.offset, inputs.frames, examples.start, examples.draws, examples.colour
    )
    targets = (shares[..., None] * jax.nn.one_hot(examples.label, program.classes)).sum(axis=1)
    weight = inputs.weight / config.train.batch_size

    def loss_of(params: Tree) -> tuple[Array, Any]:
        statistics = unpack(state.statistics, shapes["batch_stats"])
        output, changed = program.network.apply(
            {"params": params, "batch_stats": statistics, "normalisation": normalisation},
            x,
            Batch(inputs.weight if program.has_fillers else None, AXIS),
            examples.keep / (1 - config.model.dropout),
            mutable=["batch_stats"],
        )
        smoothed = optax.smooth_labels(targets, config.train.label_smoothing)
        loss = (weight * optax.softmax_cross_entropy(output.logits, smoothed)).sum()
        hits = (weight * (output.logits.argmax(axis=1) == targets.argmax(axis=1))).sum()
        return loss, (changed["batch_stats"], jnp.stack([loss, hits]))

    params = unpack(state.params, shapes["params"])
    gradient, (statistics, scores) = jax.grad(loss_of, has_aux=True)(params)
    gradient, scores = jax.lax.psum((pack(gradient, jnp), scores), AXIS)
    return _update(state, gradient, pack(statistics, jnp), inputs.rates), scores


def _update(state: State, gradient: Array, batch: Array, rates: Rates) -> State:
    """A step of Adam, and of BatchNorm's running statistics."""
    adam: Any = optax.scale_by_adam()
    before = optax.ScaleByAdamState(state.step, state.first_moment, state.second_moment)
    direction, moments = adam.update(gradient, before)
    params = state.params - rates.learning * direction
    statistics = optax.incremental_update(batch, state.statistics, rates.statistics)
    new = State(params, statistics, state.normalisation, moments.mu, moments.nu, moments.count)
    return jax.tree.map(lambda a, b: jnp.where(rates.active, a, b), new, state)


@functools.lru_cache(8)
def compile_steps(program: Program) -> Callable[[State, Array, Inputs], tuple[State, Array]]:
    """(state, tape, inputs) -> (state, loss and accuracy by step).

    State has the leading axes (device, fold), and inputs (device, fold, step).
    """

    def one_fold(state: State, tape: Array, inputs: Inputs) -> tuple[State, Array]:
        # Left alone, an accelerator would multiply float32 numbers at a lower precision.
        with jax.default_matmul_precision("highest" if program.precision == "float32" else None):
            return jax.lax.scan(functools.partial(_step, program, tape), state, inputs)

    def all_folds(state: State, tape: Array, inputs: Inputs) -> tuple[State, Array]:
        if len(state.step) > 1:
            return jax.vmap(one_fold, (0, None, 0))(state, tape, inputs)
        state, inputs = jax.tree.map(lambda x: x[0], (state, inputs))
        return jax.tree.map(lambda x: x[None], one_fold(state, tape, inputs))

    return jax.pmap(all_folds, AXIS, donate_argnums=0)
