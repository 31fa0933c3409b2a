"""Fitting a linear head to a table of embeddings."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from lscnet_jax.models.efficientat.architecture import AUDIOSET_CLASSES
from lscnet_jax.models.variables import Variables
from lscnet_jax.tasks.task import task_named

ROUND_STEPS = 50
_BATCH, _LEARNING_RATE = 128, 3e-3
_LEAST_ROUNDS, _VISITS = 8, 15
_SOFTMAX_DECAY = 0.03
_SIGMOID_DECAY = 2.5  # For four classes. With more, each is rarer, and needs less.
_TAGS_A_CLASS, _TAG_FREEDOM = 3, 30.0
_State = tuple[Variables, optax.OptState]


class Table(NamedTuple):
    embeddings: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def _freedom(table: Table) -> Float[np.ndarray, "embedding classes"]:
    """A timed head's factor for each weight, which lets it grow at less cost.

    Each class leans on the few AudioSet tags that follow it best, and on no others. The makers
    learned those from thousands of noisy recordings, so they hold where a dozen examples do not.
    """
    tags, truth = table.embeddings[:, -AUDIOSET_CLASSES:], table.targets[:, 0]
    is_said = truth >= 0
    share = (truth > 0).sum(axis=0, keepdims=True) / np.maximum(is_said.sum(axis=0)[None], 1)
    agreement = tags.T @ ((truth - share) * is_said) / (tags.std(axis=0)[:, None] + 1e-6)
    freedom = np.ones((table.embeddings.shape[1], truth.shape[1]), np.float32)
    ranks = np.argsort(np.argsort(-agreement, axis=0), axis=0)
    freedom[-AUDIOSET_CLASSES:] = _TAG_FREEDOM * (ranks < _TAGS_A_CLASS)
    return freedom


def _adam(steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, steps))


@functools.partial(jax.jit, static_argnames=("task_name", "steps"))
def _fit_round(
    state: _State, freedom: Array, batches: tuple[Array, Array], task_name: str, steps: int
) -> tuple[_State, Array]:
    """Some of `steps` steps of Adam, a batch each. Returns their loss and accuracy too."""
    task = task_named(task_name)
    rarity = max(freedom.shape[1] / 4, 1)
    decay = _SIGMOID_DECAY / rarity**1.5 if task.IS_TIMED else _SOFTMAX_DECAY

    def loss_of(head: Variables, x: Array, targets: Array) -> tuple[Array, Array]:
        logits = x @ (head["kernel"] * freedom) + head["bias"][None]
        logits = jnp.stack([logits, logits], axis=1) if task.IS_TIMED else logits
        loss = task.loss(logits, targets, 0).mean()
        scores = jnp.stack([loss, task.training_hits(logits, targets).mean()])
        return loss + decay / 2 * jnp.square(head["kernel"]).sum(), scores

    def step(state: _State, batch: tuple[Array, Array]) -> tuple[tuple, Array]:
        head, moments = state
        gradient, scores = jax.grad(loss_of, has_aux=True)(head, *batch)
        updates, moments = _adam(steps).update(gradient, moments)
        return (optax.apply_updates(head, updates), moments), scores

    state, scores = jax.lax.scan(step, state, batches)
    return state, scores.mean(axis=0)


def fit_head(
    blank: Variables, table: Table, task_name: str, rng: np.random.Generator
) -> tuple[Variables, np.ndarray]:
    """For centred embeddings: the head, and the loss and accuracy by round."""
    total = table.weights.sum()
    rounds = max(math.ceil(_VISITS * total / (_BATCH * ROUND_STEPS)), _LEAST_ROUNDS)
    steps, curves = rounds * ROUND_STEPS, []
    freedom = _freedom(table) if task_named(task_name).IS_TIMED else np.ones_like(blank["kernel"])
    state = blank, _adam(steps).init(blank)
    for _ in range(rounds):
        rows = rng.choice(len(table.weights), (ROUND_STEPS, _BATCH), p=table.weights / total)
        batches = table.embeddings[rows], table.targets[rows]
        state, scores = _fit_round(state, freedom, batches, task_name, steps)
        curves.append(scores)
    head = jax.device_get(state[0])
    return head | {"kernel": head["kernel"] * freedom}, np.array(curves, float)
