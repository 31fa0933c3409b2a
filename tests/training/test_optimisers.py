import jax
import numpy as np

from lscnet_jax.training.optimisers import Optimiser
from lscnet_jax.training.vectors import pack, unpack


def test_muon_moves_a_kernel_along_its_orthogonal_factor_and_the_rest_as_adam():
    rng, rate = np.random.default_rng(0), 0.01
    shapes = {"bias": (8,), "kernel": (3, 3, 4, 8)}
    params, gradient = (
        {k: rng.normal(size=s).astype("f4") for k, s in shapes.items()} for _ in "pg"
    )
    gradient["kernel"] *= np.geomspace(1, 20, 8, dtype="f4")  # Far from orthogonal.
    optimiser, vector = Optimiser("muon", params), pack(params, np)
    moved, _ = optimiser.step(vector, pack(gradient, np), optimiser.initial_state(vector), rate)
    steps = unpack((vector - np.asarray(moved)) / rate, params)

    assert np.array_equal(np.sign(steps["bias"]), np.sign(gradient["bias"]))
    np.testing.assert_allclose(np.abs(steps["bias"]), 1.2, atol=0.3)
    left, _, right = np.linalg.svd(gradient["kernel"].reshape(-1, 8), full_matrices=False)
    direction = (steps["kernel"] / 6 - 0.03 * params["kernel"]).reshape(-1, 8)
    # Five steps of Newton-Schulz leave singular values from about 0.7 to 1.2.
    np.testing.assert_allclose(left.T @ direction @ right.T, 0.95 * np.eye(8), atol=0.28)


def test_devices_that_share_muon_out_take_the_step_of_one():
    rng = np.random.default_rng(0)
    shapes = {"a": (3, 3, 4, 8), "b": (8,), "c": (1, 1, 8, 6), "d": (3, 3, 8, 8), "e": (6, 2)}
    params = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    optimiser, vector = Optimiser("muon", params), pack(params, np)
    arguments = vector, rng.permutation(vector), optimiser.initial_state(vector), 0.01
    on_each = jax.pmap(lambda _: optimiser.step(*arguments, "devices")[0], "devices")
    for moved in np.asarray(on_each(np.zeros(jax.local_device_count()))):
        np.testing.assert_allclose(moved, optimiser.step(*arguments)[0], atol=1e-6)
