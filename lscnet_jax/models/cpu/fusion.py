"""Control over what XLA's CPU back end fuses."""

from collections.abc import Callable

import jax
from jax import lax


def stored[Result](stage: Callable[..., Result], *inputs: jax.Array) -> Result:
    """`stage(*inputs)` as a loop of its own, whose result is written to memory.

    Left alone, XLA recomputes a cheap stage for each of its readers, and fuses reshapes into loops
    that then divide to find every index. Some versions drop an optimisation barrier before they
    fuse, but none fuses across a branch, so the barrier only hides which branch is taken.
    """
    shapes = jax.eval_shape(stage, *inputs)

    def never(*_: jax.Array) -> Result:
        return jax.tree.map(lambda like: lax.full(like.shape, 0, like.dtype), shapes)

    return lax.cond(lax.optimization_barrier(True), stage, never, *inputs)
