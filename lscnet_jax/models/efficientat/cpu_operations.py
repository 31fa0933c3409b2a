"""`operations` in the forms that a CPU runs quickly, for a batch of one example.

One example's maps stay in the processor's cache from layer to layer. Layers that are being trained
run in XLA, whose grouped convolution is 20 to 90 times slower than the sum of shifted copies here.
"""

import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lscnet_jax.models.cpu.fusion import stored
from lscnet_jax.models.cpu.native import separable
from lscnet_jax.models.efficientat.operations import Activation, Affine, hard_swish, linear
from lscnet_jax.models.kernels import Image


def _pad(x: Image, margin: int) -> Image:
    return jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))


def _shifted_copies(padded: Image, size: int, stride: int) -> list[Image]:
    """What each tap of a kernel sees, row by row."""
    batch, time, frequency, channels = padded.shape
    return [
        jax.lax.slice(
            padded,
            (0, i, j, 0),
            (batch, time - size + 1 + i, frequency - size + 1 + j, channels),
            (1, stride, stride, 1),
        )
        for i, j in itertools.product(range(size), repeat=2)
    ]


def _weighted_sum(padded: Image, kernel: Array, stride: int) -> Image:
    copies = _shifted_copies(padded, len(kernel), stride)
    taps = itertools.product(range(len(kernel)), repeat=2)
    terms = (copy * kernel[i : i + 1, j : j + 1] for copy, (i, j) in zip(copies, taps, strict=True))
    return functools.reduce(jnp.add, terms)


def _filter_gradients(stride: int, inputs: tuple[Image, Array], dy: Image) -> tuple[Image, Array]:
    """Autodiff's would pad and store a copy of `dy` for each tap."""
    padded, kernel = inputs
    size = len(kernel)
    spreading = [
        (size - 1, length - 1 - (count - 1) * stride, stride - 1)
        for length, count in zip(padded.shape[1:3], dy.shape[1:3], strict=True)
    ]
    spread = stored(lambda dy: jax.lax.pad(dy, 0.0, [(0, 0, 0), *spreading, (0, 0, 0)]), dy)
    dx = stored(lambda spread, kernel: _weighted_sum(spread, kernel[::-1, ::-1], 1), spread, kernel)
    products = [_sum_cells(copy * dy) for copy in _shifted_copies(padded, size, stride)]
    return dx, jnp.concatenate(products).reshape(kernel.shape)


_filter = jax.custom_vjp(_weighted_sum, nondiff_argnums=(2,))
_filter.defvjp(
    lambda padded, kernel, stride: (_weighted_sum(padded, kernel, stride), (padded, kernel)),
    _filter_gradients,
)


def _rows(x: Image) -> Array:
    return x.reshape(-1, x.shape[-1])


def _sum_cells(x: Image) -> Array:
    return _rows(x).sum(axis=0, keepdims=True)


def _product(x: Image, kernel: Array) -> Image:
    return (_rows(x) @ kernel[0, 0]).reshape(*x.shape[:3], -1)


def stem(x: Image, layer: Affine) -> Image:
    # With a last axis of one, the loop that pads would not be vectorised.
    padded = stored(lambda plane: jnp.pad(plane, 1), x[0, :, :, 0])
    return stored(
        lambda padded: hard_swish(
            layer.add_bias(_weighted_sum(padded[None, :, :, None], layer.kernel, 2))
        ),
        padded,
    )


def _unless_trained(
    native: Callable[..., Image], in_xla: Callable[..., Image]
) -> Callable[..., Image]:
    """One function, whose second form is the one that has gradients."""
    function = jax.custom_vjp(native)
    function.defvjp(functools.partial(jax.vjp, in_xla), lambda pull_back, dy: pull_back(dy))
    return function


def pointwise(x: Image, layer: Affine, activation: Activation = linear) -> Image:
    return _unless_trained(
        lambda x, layer: separable.pointwise(x, layer.kernel, layer.bias, activation.__name__),
        lambda x, layer: activation(layer.add_bias(_product(x, layer.kernel))),
    )(x, layer)


def depthwise(x: Image, layer: Affine, stride: int, activation: Activation) -> Image:
    def in_xla(padded: Image, layer: Affine) -> Image:
        return activation(layer.add_bias(_filter(padded, layer.kernel, stride)))

    return _unless_trained(
        lambda padded, layer: separable.depthwise(
            padded, layer.kernel, layer.bias, stride, activation.__name__
        ),
        functools.partial(stored, in_xla),
    )(stored(lambda x: _pad(x, len(layer.kernel) // 2), x), layer)


def project(x: Image, gains: Array | None, layer: Affine) -> Image:
    if gains is not None:  # The kernel is smaller than the map.
        layer = layer._replace(kernel=layer.kernel * gains[None, :, :, None])
    return pointwise(x, layer)


def dense(x: Array, layer: Affine) -> Array:
    """As a sum: XLA's product of one row and a matrix is several times slower."""
    return layer.add_bias((x[:, :, None] * layer.kernel[None]).sum(axis=1))


def channel_means(x: Image) -> Array:
    return _sum_cells(x) / (x.shape[1] * x.shape[2])
