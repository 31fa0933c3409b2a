"""BatchNorm in training, in two passes over the image forward and two back."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lscnet_jax.models.cpu.native import scaling
from lscnet_jax.models.cpu.native.widths import in_vectors

Solve = Callable[[scaling.Pairs, Any], tuple[tuple[Array, Array], Any]]
"""From the image's sums and some parameters, to the gain and offset and some statistics."""


def _forward(
    solve: Solve, size: int, floor: float, x: Array, parameters: Any
) -> tuple[tuple[Array, Any], tuple]:
    channels, wide = x.shape[-1], in_vectors(x)
    sums = scaling.sums(wide)[..., :channels]
    ((gain, offset), statistics), pull_back = jax.vjp(solve, sums, parameters)
    factors = in_vectors(jnp.stack([gain, offset, jnp.full_like(gain, floor)]))
    y = scaling.scale(wide, factors, size)[..., :channels].astype(x.dtype)
    return (y, statistics), (wide, factors, pull_back)


def _backward(
    _solve: Solve, size: int, _floor: float, saved: tuple, cotangents: tuple[Array, Any]
) -> tuple[Array, Any]:
    (wide, factors, pull_back), (dy, dstatistics) = saved, cotangents
    channels, dy = dy.shape[-1], in_vectors(dy)
    dgain, doffset = scaling.scaling_gradient(wide, factors, dy, size).sum(axis=0)[:, :channels]
    dsums, dparameters = pull_back(((dgain, doffset), dstatistics))
    dx = scaling.input_gradient(wide, factors, dy, in_vectors(dsums), size)
    return dx[..., :channels].astype(dy.dtype), dparameters


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def normalise(
    solve: Solve, size: int, floor: float, x: Array, parameters: Any
) -> tuple[Array, Any]:
    """`scaling.scale` by what `solve` finds, and its statistics."""
    return _forward(solve, size, floor, x, parameters)[0]


normalise.defvjp(_forward, _backward)
