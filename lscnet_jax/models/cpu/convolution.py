"""Direct convolutions, for small or narrow layers, in the forms that XLA runs quickly.

Inside a loop, the gradient convolutions that autodiff writes run some 40 times slower than these.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lscnet_jax.models.cpu.fusion import stored

_MIN_OUTPUTS, _FEW_INPUTS = 32, 3


def _sum_of_shifts(padded: Array, kernel: Array) -> Array:
    time, frequency = padded.shape[1] - 2, padded.shape[2] - 2
    terms = [
        padded[:, i : i + time, j : j + frequency, c, None] * kernel[None, None, None, i, j, c]
        for i, j, c in np.ndindex(kernel.shape[:3])
    ]
    return sum(terms[1:], terms[0])


def _with_bands_folded(x: Array, kernel: Array) -> Array:
    """XLA's quick kernel needs many outputs, so neighbouring bands are computed as channels."""
    batch, time, frequency, _ = x.shape
    outputs = kernel.shape[-1]
    fold = -(-_MIN_OUTPUTS // outputs)
    shifted = [jnp.pad(kernel, ((0, 0), (i, fold - 1 - i), (0, 0), (0, 0))) for i in range(fold)]
    y = jax.lax.conv_general_dilated(
        x,
        jnp.concatenate(shifted, -1),
        window_strides=(1, fold),
        padding=((1, 1), (1, 1 + -frequency % fold)),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return y.reshape(batch, time, -1, outputs)[:, :, :frequency]


@jax.jit
def _forward(x: Array, kernel: Array) -> Array:
    if x.shape[-1] > _FEW_INPUTS:
        return _with_bands_folded(x, kernel)
    padded = stored(lambda x: jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), x)
    return stored(_sum_of_shifts, padded, kernel)


@jax.jit
def _kernel_gradient(x: Array, dy: Array) -> Array:
    _, time, frequency, inputs = x.shape

    def patches(x: Array) -> Array:
        return jnp.stack(
            [x[..., i : i + time, j : j + frequency] for i in range(3) for j in range(3)]
        )

    planes = jnp.pad(x.transpose(3, 0, 1, 2), ((0, 0), (0, 0), (1, 1), (1, 1)))
    product = stored(patches, planes).reshape(9 * inputs, -1) @ dy.reshape(-1, dy.shape[-1])
    return product.reshape(3, 3, inputs, -1)


def _backward(inputs: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = inputs
    return _forward(dy, kernel[::-1, ::-1].swapaxes(2, 3)), _kernel_gradient(x, dy)


@jax.custom_vjp
def convolve_3x3(x: Array, kernel: Array) -> Array:
    """The size-keeping convolution."""
    return _forward(x, kernel)


convolve_3x3.defvjp(lambda x, kernel: (_forward(x, kernel), (x, kernel)), _backward)


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


@jax.custom_vjp
def convolve_1x1(x: Array, kernel: Array) -> Array:
    return (_rows(x) @ kernel[0, 0]).reshape(*x.shape[:3], -1)


def _backward_1x1(inputs: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = inputs
    return convolve_1x1(dy, kernel.mT), (_rows(x).T @ _rows(dy))[None, None]


convolve_1x1.defvjp(lambda x, kernel: (convolve_1x1(x, kernel), (x, kernel)), _backward_1x1)
