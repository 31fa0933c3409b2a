"""Fitting channels to vectors, and vectors to registers."""

import functools

import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
from jaxtyping import Array

_NARROW, _WIDE = 8, 16


def in_vectors(x: Array, axes: int = 1) -> Array:
    """With zeros that fill out its last `axes` to whole vectors."""
    widths = [(0, -size % _NARROW * (i >= x.ndim - axes)) for i, size in enumerate(x.shape)]
    return jnp.pad(x, widths) if np.any(widths) else x


def lanes_for(*channels: int) -> int:
    """The floats in a vector, for channels that are `in_vectors`."""
    assert not any(each % _NARROW for each in channels), "A kernel would pass the array's end."
    return _NARROW if any(each % _WIDE for each in channels) else _WIDE


@functools.cache
def sums_in_registers(lanes: int) -> int:
    """How many vectors a loop can add to, and keep them all in registers."""
    return 12 if lanes == _NARROW or llvm.get_host_cpu_features().get("avx512f") else 6


def addressed_sums_in_registers(lanes: int) -> int:
    """Likewise, where each sum reads from an address of its own, which takes a register too."""
    return min(sums_in_registers(lanes), 8)
