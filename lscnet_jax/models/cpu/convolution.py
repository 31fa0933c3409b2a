"""Convolutions and their gradients, in the forms that a CPU runs quickly.

Inside a loop, the gradient convolutions that autodiff writes run some 40 times slower than these.
"""

import jax
from jaxtyping import Array

from lscnet_jax.models.cpu.native import direct, winograd
from lscnet_jax.models.cpu.native.widths import in_vectors

_FEW_INPUTS = 4


@jax.jit
def _forward(x: Array, kernel: Array) -> Array:
    inputs, outputs = kernel.shape[2:]
    assert x.shape[-1] == inputs, "The image and the kernel differ in their channels."
    if inputs <= _FEW_INPUTS:
        return direct.convolve(x, in_vectors(kernel))[..., :outputs]
    return winograd.convolve(in_vectors(x), in_vectors(kernel, 2))[..., :outputs]


@jax.jit
def _kernel_gradient(x: Array, dy: Array) -> Array:
    inputs, outputs = x.shape[-1], dy.shape[-1]
    if inputs <= _FEW_INPUTS:
        return direct.kernel_gradient(x, in_vectors(dy))[..., :outputs]
    return winograd.kernel_gradient(in_vectors(x), in_vectors(dy))[..., :inputs, :outputs]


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
