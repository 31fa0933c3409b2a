"""Median filters as sorting networks: fixed minima and maxima over shifted copies of the input.

There are no branches and no data movement, so XLA makes one vectorised loop of a filter.
"""

import functools

import jax
from jaxtyping import Array


@functools.cache
def _comparators(length: int) -> list[tuple[int, int]]:
    """Batcher's merge exchange (Knuth's Algorithm 5.2.2M), cut to what decides the middle."""
    pairs = []
    top = 1 << max((length - 1).bit_length() - 1, 0)
    p = top
    while p:
        q, r, distance = top, 0, p
        while distance:
            pairs += [(i, i + distance) for i in range(length - distance) if i & p == r]
            q, r, distance = q // 2, p, q - p
        p //= 2
    needed, kept = {length // 2}, []
    for pair in reversed(pairs):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return kept[::-1]


def running_median(x: Array, length: int, axis: int) -> Array:
    """The median of every `length` neighbours along `axis`, which gets `length` - 1 shorter."""
    size = x.shape[axis] - length + 1
    wires = [jax.lax.slice_in_dim(x, i, i + size, axis=axis) for i in range(length)]
    for i, j in _comparators(length):
        wires[i], wires[j] = jax.lax.min(wires[i], wires[j]), jax.lax.max(wires[i], wires[j])
    return wires[length // 2]
