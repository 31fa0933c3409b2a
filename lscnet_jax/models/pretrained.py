"""The families that are built on EfficientAT: its own tagger, and the network under a new head."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from lscnet_jax.features import efficientat as front_end
from lscnet_jax.models.efficientat import architecture
from lscnet_jax.models.efficientat.network import EfficientAT, Embedded
from lscnet_jax.models.efficientat.operations import hard_swish
from lscnet_jax.models.kernels import Batch, Image
from lscnet_jax.models.levels import power_of
from lscnet_jax.models.network import Network

LEAST_FRAMES = 300
"""Trained on ten seconds, the network misjudges an input of less than three."""
_LOUDEST_FRAME = 10**3.9  # Its power, about as in AudioSet.
_TAG_FLOOR = -5.0
_LEAST_LOUDEST_FRAME = 1e-6  # A fainter window is not amplified any further.


class _OnEfficientAT(Network):
    @nn.nowrap
    def body_output(self, x: Image, least_repeats: int = 1) -> Embedded:
        power = power_of(x)
        if self.config.level == "relative":
            by_frame = (power / front_end.emphasis_by_band()[None, None, :, None]).sum(
                axis=2, keepdims=True
            )
            loudest = jnp.maximum(by_frame.max(axis=1, keepdims=True), _LEAST_LOUDEST_FRAME)
            power *= _LOUDEST_FRAME / loudest
        repeats = max(math.ceil(LEAST_FRAMES / x.shape[1]), least_repeats)
        x = jnp.concatenate([front_end.normalise(power)] * repeats, axis=1)
        return EfficientAT(self.config.width, self.config.tuned_blocks, name="body")(x)

    @nn.nowrap
    def hidden(self, embedding: Array) -> Array:
        layer = nn.Dense(architecture.hidden_size(self.config.width), name="hidden")
        return hard_swish(layer(embedding))


class Tagger(_OnEfficientAT):
    """The makers' model of AudioSet's classes."""

    @nn.nowrap
    def embed(self, x: Image, batch: Batch | None) -> Image:
        return self.body_output(x).embedding[:, None, None]

    @nn.nowrap
    def head(self, embedding: Array) -> Array:
        return super().head(self.hidden(embedding))


class Pretrained(_OnEfficientAT):
    """A new head learns from the embedding, the hidden layer and the last blocks' summaries.

    A timed one also sees the makers' tags, which end its embedding.
    """

    @nn.nowrap
    def tags(self, hidden: Array) -> Array:
        """Logits above a floor, below which they tell nothing."""
        logits = nn.Dense(architecture.AUDIOSET_CLASSES, name="tags")(hidden)
        return jnp.log(1 + jnp.exp(logits - _TAG_FLOOR))

    @nn.nowrap
    def embed(self, x: Image, batch: Batch | None) -> Image:
        # Heard twice, a window is nearer to the network's ten seconds, and its edges matter less.
        embedding, summaries = self.body_output(x, least_repeats=2)
        hidden = self.hidden(embedding)
        # All have long upper tails, and none falls below hard swish's least value, -0.375.
        logs = jnp.log(jnp.concatenate([embedding, hidden, summaries], axis=-1) + 0.5)
        tags = self.tags(hidden)  # Every model keeps the layer, so that any can start a timed one.
        logs = jnp.concatenate([logs, tags], axis=-1) if self.is_timed else logs
        mean = self.variable("normalisation", "mean", jnp.zeros, logs.shape[-1:]).value
        scale = self.variable("normalisation", "scale", jnp.ones, (1,)).value
        return ((logs - mean[None]) / scale[None])[:, None, None]
