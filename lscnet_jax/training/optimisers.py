"""Optax optimisers by name. The step treats their state as opaque."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax.typing import ArrayLike

from lscnet_jax.config import parts
from lscnet_jax.errors import ConfigError
from lscnet_jax.models.variables import Variables
from lscnet_jax.training.vectors import pack, unpack

_ELEMENTWISE = {
    "adam": optax.adam,
    "sgd": functools.partial(optax.sgd, momentum=0.9, nesterov=True),
}
MUON_RATE, MUON_DECAY = 6.0, 0.03  # The rate is relative to Adam's.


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

    def step(
        self,
        params: jax.Array,
        gradient: jax.Array,
        state: optax.OptState,
        learning_rate: ArrayLike,
    ) -> tuple[jax.Array, optax.OptState]:
        seen = self._as_seen(params)
        updates, state = self._at(learning_rate).update(self._as_seen(gradient), state, seen)
        return pack(optax.apply_updates(seen, updates), jax.numpy), state
