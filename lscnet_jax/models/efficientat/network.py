"""The network. BatchNorm is frozen, and folded into kernels and biases."""

from types import ModuleType
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lscnet_jax.models import kernels
from lscnet_jax.models.efficientat import architecture, cpu_operations, operations
from lscnet_jax.models.efficientat.architecture import BlockShape
from lscnet_jax.models.efficientat.operations import Affine, hard_swish, relu
from lscnet_jax.models.kernels import Image

_SUMMARISED_BLOCKS = 3


class Embedded(NamedTuple):
    embedding: Float[Array, "batch embedding"]
    summaries: Float[Array, "batch channels"]
    """The means that the last blocks' gates see. They keep detail that AudioSet had no use for."""


class _Layer(nn.Module):
    shape: tuple[int, ...]

    @nn.compact
    def __call__(self) -> Affine:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), self.shape)
        return Affine(kernel, self.param("bias", nn.initializers.zeros, self.shape[-1:]))


class _BlockLayers(NamedTuple):
    expand: Affine | None
    depthwise: Affine
    gate: tuple[Affine, Affine] | None
    project: Affine


class _Block(nn.Module):
    shape: BlockShape
    inputs: int

    @nn.compact
    def __call__(self) -> _BlockLayers:
        size, expanded = self.shape.size, self.shape.expanded
        expand = gate = None
        if expanded != self.inputs:
            expand = _Layer((1, 1, self.inputs, expanded), name="expand")()
        if self.shape.gated:
            squeezed = architecture.gate_channels(expanded)
            squeeze = _Layer((expanded, squeezed), name="squeeze")()
            gate = squeeze, _Layer((squeezed, expanded), name="excite")()
        depthwise = _Layer((size, size, 1, expanded), name="depthwise")()
        project = _Layer((1, 1, expanded, self.shape.outputs), name="project")()
        return _BlockLayers(expand, depthwise, gate, project)


def _run_block(
    run: ModuleType, x: Image, shape: BlockShape, layers: _BlockLayers
) -> tuple[Image, Array | None]:
    """The block's output, and the means that its gate sees."""
    activation = hard_swish if shape.hard_swish else relu
    y = run.pointwise(x, layers.expand, activation) if layers.expand else x
    y = run.depthwise(y, layers.depthwise, shape.stride, activation)
    means = gains = None
    if layers.gate:
        (squeeze, excite), means = layers.gate, run.channel_means(y)
        gains = jax.nn.sigmoid(run.dense(relu(run.dense(means, squeeze)), excite))
    y = run.project(y, gains, layers.project)
    return x + y if shape.stride == 1 and x.shape[-1] == shape.outputs else y, means


class EfficientAT(nn.Module):
    """Normalised log-Mel spectrograms of any length, with one channel, to embeddings.

    The modules above only hold parameters, so that the arithmetic can run in a loop over examples.
    """

    width: float
    tuned_blocks: int = 17
    """How many blocks gradients reach, from the last. The first and last layers count as blocks."""

    @nn.compact
    def __call__(self, x: Image) -> Embedded:
        shapes = architecture.block_shapes(self.width)
        channels = [architecture.stem_channels(self.width), *(each.outputs for each in shapes)]
        stem = _Layer((3, 3, 1, channels[0]), name="stem")()
        blocks = [
            _Block(shape, channels[i], name=f"block{i + 1}")() for i, shape in enumerate(shapes)
        ]
        last = _Layer((1, 1, channels[-1], architecture.embedding_size(self.width)), name="last")()

        stages = [stem, *blocks, last]
        frozen = len(stages) - self.tuned_blocks
        stem, *blocks, last = [*jax.lax.stop_gradient(stages[:frozen]), *stages[frozen:]]

        def embed(run: ModuleType, x: Image) -> Embedded:
            x, summaries = run.stem(x, stem), []
            for shape, layers in zip(shapes, blocks, strict=True):
                x, means = _run_block(run, x, shape, layers)
                summaries.append(means)
            return Embedded(
                run.channel_means(run.pointwise(x, last, hard_swish)),
                jnp.concatenate(summaries[-_SUMMARISED_BLOCKS:], axis=-1),
            )

        if not kernels.is_tuned_for_cpu():
            return embed(operations, x)
        by_example = jax.lax.map(lambda example: embed(cpu_operations, example[None]), x)
        return Embedded(*(each[:, 0] for each in by_example))
