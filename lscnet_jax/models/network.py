"""What every family of networks provides."""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from lscnet_jax.config import ModelConfig
from lscnet_jax.models import kernels
from lscnet_jax.models.kernels import Batch, Image
from lscnet_jax.models.variables import COLLECTIONS, Variables


class Output(NamedTuple):
    logits: Float[Array, "batch classes"]
    steps: Float[Array, "batch steps classes"]
    """Logits of equal parts of the window. Only a timed network has more than one."""
    embedding: Float[Array, "batch embedding"]


class InputStatistics(NamedTuple):
    """Of the training clips' features."""

    mean_db: Float[np.ndarray, " channel"]
    deviation_db: Float[np.ndarray, " channel"]
    bandwidth: float
    """The share of the bands, from the lowest, that any recorder filled."""


class Network(nn.Module):
    """A window of features in dB to an embedding, and by a head to logits.

    A family is a subclass. It writes `embed`, and may replace `head`, whose last layer must keep
    that name. Its front end and window are in the blueprint.
    """

    config: ModelConfig
    classes: int
    dtype: DTypeLike = jnp.float32
    is_timed: bool = False
    """Whether the head scores each step in time, and a window is as its strongest steps."""

    is_tuned_for_cpu: ClassVar[bool] = False
    """Whether its gradients avoid XLA's own convolutions, which a CPU runs slowly in a loop."""
    step_gain: ClassVar[float] = 1.0
    """Scales what a timed head sees."""

    def embed(self, x: Image, batch: Batch | None) -> Image:
        """A map of features, of any size. `batch` is None except in training."""
        raise NotImplementedError

    @nn.nowrap
    def head(self, embedding: Array) -> Array:
        return nn.Dense(self.classes, name="head")(embedding)

    @nn.nowrap
    def once_a_body(self, batch: Array) -> Array:
        """Anything by example, laid out as the output is in training."""
        return jnp.concatenate([batch] * self.config.bodies)

    @nn.compact
    def __call__(self, x: Image, batch: Batch | None = None, keep: Array | None = None) -> Output:
        """`keep` is dropout's scaled mask, which the caller draws for each example.

        With it, each body answers alone, so that their mistakes differ: the output has the whole
        batch once for each.
        """
        cells = self.embed(x, batch).astype(jnp.float32)
        if keep is not None and (bodies := self.config.bodies) > 1:
            shares = np.eye(bodies, dtype=np.float32).repeat(keep.shape[1] // bodies, axis=1)
            cells = self.once_a_body(cells)
            keep = jnp.concatenate([keep * share[None] * bodies for share in shares])
        embedding = kernels.mean_cells(cells)
        if not self.is_timed:
            logits = self.head(embedding if keep is None else embedding * keep)
            return Output(logits, logits[:, None], embedding)
        by_step = cells.mean(2) * self.step_gain
        steps = self.head(by_step if keep is None else by_step * keep[:, None])
        strongest = jax.lax.stop_gradient(steps.max(axis=1))
        logits = strongest + jnp.log(jnp.exp(steps - strongest[:, None]).mean(axis=1))
        return Output(logits, steps, embedding)

    @nn.nowrap
    def normalisation(self, statistics: InputStatistics) -> dict[str, np.ndarray]:
        """The variables that the family takes from its training data."""
        return {}

    @nn.nowrap
    def initial_variables(
        self, shapes: Variables, window_shape: tuple[int, ...], rng: np.random.Generator
    ) -> Variables:
        """What the modules' own initialisers give."""
        key, example = jax.random.key(rng.integers(2**31)), np.zeros((1, *window_shape), np.float32)
        with kernels.plain():
            return jax.tree.map(np.asarray, dict(jax.jit(self.init)(key, example)))


def shapes_of(network: Network, window_shape: tuple[int, ...]) -> Variables:
    """The variables' shapes and types. Every collection is there, though it may be empty."""
    example = jax.ShapeDtypeStruct((1, *window_shape), np.float32)
    with kernels.plain():
        shapes = jax.eval_shape(lambda x: network.init(jax.random.key(0), x), example)
    return {name: {} for name in COLLECTIONS} | dict(shapes)
