"""Convolution and its gradients, in the few forms that XLA's CPU back end runs quickly."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

_MIN_OUTPUTS = 32


def _lax(x: Array, kernel: Array, stride: int, padding: tuple[tuple[int, int], ...]) -> Array:
    return jax.lax.conv_general_dilated(
        x, kernel, (1, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _forward(x: Array, kernel: Array) -> Array:
    batch, time, frequency, _ = x.shape
    outputs = kernel.shape[-1]
    if outputs > 16:
        return _lax(x, kernel, 1, ((1, 1), (1, 1)))
    fold = -(-_MIN_OUTPUTS // outputs)
    shifted = [jnp.pad(kernel, ((0, 0), (i, fold - 1 - i), (0, 0), (0, 0))) for i in range(fold)]
    y = _lax(x, jnp.concatenate(shifted, -1), fold, ((1, 1), (1, 1 + -frequency % fold)))
    return y.reshape(batch, time, -1, outputs)[:, :, :frequency]


def _kernel_gradient(x: Array, dy: Array) -> Array:
    x, dy = x.transpose(3, 1, 2, 0), dy.transpose(1, 2, 0, 3)
    return _lax(x, dy, 1, ((1, 1), (1, 1))).transpose(1, 2, 0, 3)


@jax.custom_vjp
def convolve_3x3(x: Array, kernel: Array) -> Array:
    return _forward(x, kernel)


def _backward(inputs: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = inputs
    return _forward(dy, kernel[::-1, ::-1].swapaxes(2, 3)), _kernel_gradient(x, dy)


convolve_3x3.defvjp(lambda x, kernel: (_forward(x, kernel), (x, kernel)), _backward)
