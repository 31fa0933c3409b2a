"""The compiled training step: one program for all folds, mapped over every device."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from lscnet_jax.config import AugmentConfig
from lscnet_jax.models import families
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.kernels import Batch, is_tuned_for_gpu
from lscnet_jax.models.variables import Variables
from lscnet_jax.tasks.task import task_named
from lscnet_jax.training.augment import Examples, make_batch
from lscnet_jax.training.optimisers import Optimiser
from lscnet_jax.training.sampler import Rates
from lscnet_jax.training.vectors import Vectors, pack, pack_from_cudnn

AXIS = "devices"


class State[Vector: (np.ndarray, jax.Array)](NamedTuple):
    """One fold's model and optimiser."""

    vectors: Vectors[Vector]
    optimiser: optax.OptState


class Inputs(NamedTuple):
    """One device's part of one step."""

    examples: Examples
    offset: np.ndarray
    frames: np.ndarray
    """Where on the tape each crop's clip lies."""
    weight: np.ndarray
    """1 for an example, 0 for a filler that evens out the devices."""
    rates: Rates


class StepPlan(NamedTuple):
    """All that the compiled step depends on."""

    blueprint: Blueprint
    task: str
    augment: AugmentConfig
    optimiser_name: str
    batch_size: int
    label_smoothing: float
    precision: str
    has_fillers: bool

    @property
    def shapes(self) -> Variables:
        return families.shapes_of(self.blueprint)

    @property
    def optimiser(self) -> Optimiser:
        return Optimiser(self.optimiser_name, self.shapes["params"])

    def initial_state(self, variables: Variables) -> State[np.ndarray]:
        vectors = Vectors.of(variables)
        return State(vectors, jax.device_get(self.optimiser.initial_state(vectors.params)))


def step(
    plan: StepPlan, tape: Array, state: State[Array], inputs: Inputs
) -> tuple[State[Array], Array]:
    """The next state, and the batch's loss and accuracy."""
    task, examples, rates = task_named(plan.task), inputs.examples, inputs.rates
    x, targets = make_batch(
        plan.augment, plan.blueprint, plan.task, tape, inputs.offset, inputs.frames, examples
    )
    network = families.network_of(plan.blueprint, jnp.dtype(plan.precision))
    variables, targets = state.vectors.variables(plan.shapes), network.once_a_body(targets)
    answers = plan.batch_size * plan.blueprint.model.bodies
    weight = network.once_a_body(jnp.asarray(inputs.weight)) / answers

    def loss_of(params: Variables) -> tuple[Array, tuple[Variables, Array]]:
        output, changed = network.apply(
            variables | {"params": params},
            x,
            Batch(jnp.asarray(inputs.weight) if plan.has_fillers else None, AXIS),
            examples.keep / (1 - plan.blueprint.model.dropout),
            mutable=["batch_stats"],
            rngs={"dropout": jax.random.key(examples.seed[0] + 1)},
        )
        logits = output.logits
        if task.IS_TIMED:
            logits = jnp.concatenate([logits[:, None], output.steps], axis=1)
        loss = jnp.sum(weight * task.loss(logits, targets, plan.label_smoothing))
        hits = jnp.sum(weight * task.training_hits(logits, targets))
        return loss, ({"batch_stats": {}, **changed}["batch_stats"], jnp.stack([loss, hits]))

    gradient, (statistics, scores) = jax.grad(loss_of, has_aux=True)(variables["params"])
    gradient = pack_from_cudnn(gradient) if is_tuned_for_gpu() else pack(gradient, jnp)
    gradient, scores = jax.lax.psum((gradient, scores), AXIS)
    params, optimiser = plan.optimiser.step(
        state.vectors.params, gradient, state.optimiser, rates.learning, AXIS
    )
    statistics = optax.incremental_update(
        pack(statistics, jnp), state.vectors.statistics, rates.statistics
    )
    new = State(state.vectors._replace(params=params, statistics=statistics), optimiser)
    return jax.tree.map(lambda a, b: jnp.where(rates.active, a, b), new, state), scores


@functools.lru_cache(8)
def compile_steps(
    plan: StepPlan, devices: tuple[Any, ...] | None = None
) -> Callable[[State[Array], Array | np.ndarray, Inputs], tuple[State[Array], Array]]:
    """(state, tape, inputs) -> (state, loss and accuracy by step).

    State has the leading axes (device, fold), and inputs (device, fold, step).
    """

    def one_fold(state: State[Array], tape: Array, inputs: Inputs) -> tuple[State[Array], Array]:
        # Left alone, an accelerator would multiply float32 numbers at a lower precision.
        with jax.default_matmul_precision("highest" if plan.precision == "float32" else None):
            if len(inputs.weight) > 1:
                return jax.lax.scan(functools.partial(step, plan, tape), state, inputs)
            # On a CPU, XLA's convolution gradients are 15 times slower in a loop, even of one turn.
            state, scores = step(plan, tape, state, jax.tree.map(lambda x: x[0], inputs))
            return state, scores[None]

    def all_folds(state: State[Array], tape: Array, inputs: Inputs) -> tuple[State[Array], Array]:
        if len(inputs.weight) > 1:
            return jax.vmap(one_fold, (0, None, 0))(state, tape, inputs)
        state, inputs = jax.tree.map(lambda x: x[0], (state, inputs))
        return jax.tree.map(lambda x: x[None], one_fold(state, tape, inputs))

    return jax.pmap(all_folds, AXIS, devices=devices, donate_argnums=0)
