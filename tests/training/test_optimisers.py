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
