"""The kernels that a GPU takes, against JAX's own operations, on whatever device is here."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lscnet_jax.models import kernels
from lscnet_jax.training.vectors import pack, pack_from_cudnn

pytestmark = pytest.mark.accelerator


@pytest.mark.parametrize("pool", [False, True])
def test_batch_norm_with_ties_odd_sizes_and_a_filler(monkeypatch, pool):
    devices, rng = min(jax.local_device_count(), 2), np.random.default_rng(0)
    x = rng.standard_normal((devices, 3, 5, 7, 2), np.float32).round()
    weights = np.tile(np.float32([1, 0, 1]), (devices, 1))
    scale, bias = np.float32([1.5, -0.7]), np.float32([0.3, -2])

    def loss(x, scale, bias, weights):
        y, *statistics = kernels.batch_norm(x, scale, bias, kernels.Batch(weights, "d"), pool=pool)
        return jnp.sin(y + jnp.arange(y.size).reshape(y.shape)).sum(), (y, statistics)

    def run():
        gradients = jax.grad(loss, (0, 1, 2), has_aux=True)
        return jax.pmap(gradients, "d", in_axes=(0, None, None, 0))(x, scale, bias, weights)

    with kernels.plain():
        expected = run()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    for ours, theirs in zip(*map(jax.tree.leaves, (run(), expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def test_gradients_are_packed_in_the_order_of_the_weights():
    rng = np.random.default_rng(0)
    shapes = {"a": (3, 3, 2, 5), "b": (5,), "c": (1, 1, 5, 4), "d": (4, 3)}
    tree = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    np.testing.assert_array_equal(jax.jit(pack_from_cudnn)(tree), pack(tree))
