"""The network's convolutions in JAX's own operations: for export, accelerators and reference."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lscnet_jax.models.kernels import Image

Activation = Callable[[Array], Array]


class Affine(NamedTuple):
    kernel: Array
    """(time, frequency, inputs of a group, outputs), or (inputs, outputs) for a dense layer."""
    bias: Array

    def add_bias(self, x: Array) -> Array:
        return x + jnp.expand_dims(self.bias, range(x.ndim - 1))


def linear(x: Array) -> Array:
    return x


def relu(x: Array) -> Array:
    return jnp.maximum(x, 0)


def hard_swish(x: Array) -> Array:
    return x * jnp.minimum(jnp.maximum(x * (1 / 6) + 0.5, 0), 1)


def _convolve(x: Image, layer: Affine, stride: int = 1) -> Image:
    # Unlike "SAME", the makers pad both sides equally at any stride.
    margin = len(layer.kernel) // 2
    y = jax.lax.conv_general_dilated(
        x,
        layer.kernel,
        (stride, stride),
        [(margin, margin)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // layer.kernel.shape[2],
    )
    return layer.add_bias(y)


def stem(x: Image, layer: Affine) -> Image:
    """A 3x3 convolution of one channel, at stride 2."""
    return hard_swish(_convolve(x, layer, 2))


def pointwise(x: Image, layer: Affine, activation: Activation = linear) -> Image:
    return activation(_convolve(x, layer))


def depthwise(x: Image, layer: Affine, stride: int, activation: Activation) -> Image:
    return activation(_convolve(x, layer, stride))


def project(x: Image, gains: Array | None, layer: Affine) -> Image:
    """A 1x1 convolution, after each example's channels are scaled by its `gains`."""
    return _convolve(x if gains is None else x * gains[:, None, None], layer)


def dense(x: Array, layer: Affine) -> Array:
    return layer.add_bias(x @ layer.kernel)


def channel_means(x: Image) -> Array:
    return x.mean(axis=(1, 2))
