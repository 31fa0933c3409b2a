"""Optax optimisers by name. The step treats their state as opaque."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from lscnet_jax.config import parts
from lscnet_jax.errors import ConfigError
from lscnet_jax.models.kernels import is_tuned_for_cpu
from lscnet_jax.models.variables import Variables
from lscnet_jax.training.vectors import pack, unpack

_ELEMENTWISE = {
    "adam": optax.adam,
    "sgd": functools.partial(optax.sgd, momentum=0.9, nesterov=True),
}
MUON_RATE, MUON_DECAY = 6.0, 0.03  # The rate is relative to Adam's.
_MOST_SHARES = 4


def _muon(learning_rate: float | jax.Array) -> optax.GradientTransformation:
    """Orthogonalised momentum (Jordan et al., 2024) for convolutions, and Adam for the rest."""
    as_matrix = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)

    def matrices(params: optax.Params) -> optax.Params:
        return jax.tree.map(lambda x: as_matrix if x.ndim == 4 else None, params)

    return optax.contrib.muon(
        MUON_RATE * learning_rate,
        weight_decay=MUON_DECAY,
        adam_learning_rate=learning_rate,
        muon_weight_dimension_numbers=matrices,
    )


_BUILT_IN: dict[str, Callable[..., object]] = {**_ELEMENTWISE, "muon": _muon}


class Optimiser(NamedTuple):
    """Updates a flat vector of parameters. All but the elementwise see them as Flax does."""

    name: str
    shapes: Variables

    def _at(self, learning_rate: ArrayLike) -> optax.GradientTransformation:
        make = _BUILT_IN.get(self.name) or parts.find(self.name)
        if not isinstance(made := make(learning_rate), optax.GradientTransformation):
            raise ConfigError(
                f"train.optimizer={self.name} must take a learning rate and return an "
                f"optax.GradientTransformation, not {type(made).__name__}."
            )
        return made

    def _as_seen(self, vector: jax.Array | np.ndarray) -> optax.Params:
        return vector if self.name in _ELEMENTWISE else unpack(vector, self.shapes)

    def initial_state(self, params: jax.Array | np.ndarray) -> optax.OptState:
        return self._at(1.0).init(self._as_seen(params))

    def _shares(self, devices: int) -> np.ndarray:
        """The device that works out each leaf's update. The costliest are given out first."""
        leaves = jax.tree.leaves(self.shapes)
        costs = [leaf.size * leaf.shape[-1] * (leaf.ndim == 4) for leaf in leaves]
        loads, shares = np.zeros(devices), np.zeros(len(leaves), int)
        for leaf in np.argsort(costs, kind="stable")[::-1]:
            shares[leaf] = loads.argmin()
            loads[shares[leaf]] += costs[leaf]
        return shares

    def _shared_out(self, updates: Callable[[], optax.Updates], axis: str) -> jax.Array:
        """The same vector, of which each device computes a part: XLA drops the rest."""
        devices = min(jax.lax.axis_size(axis), _MOST_SHARES)
        shares = self._shares(devices)

        def part(device: int) -> jax.Array:
            leaves = zip(jax.tree.leaves(updates()), shares, strict=True)
            return pack([x if own == device else jnp.zeros_like(x) for x, own in leaves], jnp)

        # Any further devices take the last branch, which has no share.
        branches = [functools.partial(part, device) for device in range(devices + 1)]
        return jax.lax.psum(jax.lax.switch(jax.lax.axis_index(axis), branches), axis)

    def step(
        self,
        params: jax.Array,
        gradient: jax.Array,
        state: optax.OptState,
        learning_rate: ArrayLike,
        axis: str | None = None,
    ) -> tuple[jax.Array, optax.OptState]:
        """The devices along `axis` all hold the same arguments."""
        update = jax.jit(lambda rate, *rest: self._at(rate).update(*rest))
        arguments = learning_rate, self._as_seen(gradient), state, self._as_seen(params)
        updates, state = update(*arguments)
        if self.name == "muon" and axis and is_tuned_for_cpu():  # It takes a quarter of a step.
            return params + self._shared_out(lambda: update(*arguments)[0], axis), state
        return params + pack(updates, jnp), state
