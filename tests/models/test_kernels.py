"""Each CPU kernel against JAX's own operations and their automatic gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lscnet_jax.models import kernels
from lscnet_jax.models.cpu.native import direct, widths, winograd
from lscnet_jax.models.kernels import Batch


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def with_gradients(function):
    def run(*inputs):
        outputs, pull_back = jax.vjp(function, *inputs)
        return outputs, pull_back(jax.tree.map(lambda y: normal(*y.shape).astype(y.dtype), outputs))

    return run


def assert_close(actual, expected, tolerance=2e-5):
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * abs(b).max(), equal_nan=False)


def assert_paths_agree(function, *inputs, tolerance=2e-5):
    run = jax.jit(with_gradients(function))
    with kernels.plain():
        expected = run(*inputs)
    assert_close(run(*inputs), expected, tolerance)


def test_plain_retraces_with_the_literal_convolution():
    convolve, inputs = jax.jit(kernels.convolve), (normal(1, 4, 4, 8), normal(3, 3, 8, 8))
    assert "conv_general_dilated" not in str(convolve.trace(*inputs).jaxpr)
    with kernels.plain():
        assert "conv_general_dilated" in str(convolve.trace(*inputs).jaxpr)


@pytest.mark.parametrize(
    ("shape", "size", "outputs"),
    [
        ((2, 8, 12, 16), 3, 8),
        ((3, 7, 13, 8), 3, 10),
        ((1, 1, 2, 8), 3, 8),
        ((2, 5, 7, 1), 3, 16),
        ((2, 4, 9, 3), 3, 6),
        ((2, 4, 9, 5), 3, 6),
        ((2, 3, 5, 6), 1, 4),
    ],
)
def test_convolution(shape, size, outputs):
    assert_paths_agree(kernels.convolve, normal(*shape), normal(size, size, shape[-1], outputs))


@settings(max_examples=8)
@given(*(st.integers(1, most) for most in (4, 14, 30, 40, 40)))
def test_any_sizes_through_convolution_batch_norm_pool_and_relu(
    batch, time, frequency, inputs, outputs
):
    def layer(x, kernel, scale, bias):
        y = kernels.convolve(x, kernel)
        return y, kernels.batch_norm(y, scale, bias, Batch(), pool=time % 3 > 0, relu=True)

    x, kernel = normal(batch + 2, time, frequency, inputs), normal(3, 3, inputs, outputs)
    assert_paths_agree(layer, x, kernel, *normal(2, outputs), tolerance=2e-4)


@pytest.mark.parametrize("registers", [6, 12])
@pytest.mark.parametrize(("method", "inputs"), [(direct, 2), (winograd, 32)])
def test_kernels_for_narrow_and_wide_registers(monkeypatch, method, inputs, registers):
    for module in (widths, winograd):
        monkeypatch.setattr(module, "sums_in_registers", lambda _: registers)
    x, kernel = normal(5, 9, 17, inputs), normal(3, 3, inputs, 48)
    with kernels.plain():
        y, pull_back = jax.vjp(kernels.convolve, x, kernel)
    assert_close((method.convolve(x, kernel), method.kernel_gradient(x, y)), (y, pull_back(y)[1]))


def test_a_nan_is_not_lost_in_the_pool_and_relu():
    x, ones = normal(2, 4, 4, 3), np.ones(3, np.float32)
    x[0, 0, 0, 1] = np.nan
    y = kernels.batch_norm(x, ones, ones, Batch(), pool=True, relu=True)[0]
    assert np.isnan(y).all(axis=(0, 1, 2)).tolist() == [False, True, False]


@pytest.mark.parametrize("pool", [False, True])
def test_batch_norm_ignores_fillers(pool):
    x, scale, bias = normal(4, 5, 7, 3), np.array([1.5, -0.7, 0.2], np.float32), normal(3)
    x[2] *= 100
    batch, real = Batch(np.array([1, 1, 0, 1], np.float32)), x[[0, 1, 3]]

    def norm(*inputs):
        return kernels.batch_norm(*inputs, batch, pool=pool)

    assert_paths_agree(norm, x, scale, bias)
    assert_close(jax.jit(norm)(x, scale, bias)[1:], (real.mean((0, 1, 2)), real.var((0, 1, 2))))


def test_a_tie_in_the_pool_has_one_winner():
    x = normal(2, 5, 7, 2).round()
    scale = np.array([1, -1], np.float32)
    assert_paths_agree(lambda x: kernels.batch_norm(x, scale, scale, Batch(), pool=True), x)


@pytest.mark.parametrize("factors", [(1, 2), (3, 1), (4, 4)])
def test_resampling_and_context(factors):
    def resample(x, kernel, bias):
        pooled = kernels.mean_pool(x, factors)
        summary = kernels.mean_with_context(x, kernel, bias, factors)
        return pooled, kernels.upsample(pooled, factors, like=x), summary, kernels.mean_cells(x)

    assert_paths_agree(resample, normal(2, 4, 9, 3), normal(3, 3, 3, 3), normal(3))


def stage(x, kernel, scale, batch):
    y, *statistics = kernels.batch_norm(kernels.convolve(x, kernel), scale, scale, batch, pool=True)
    return kernels.mean_pool(y, (2, 2)), statistics


def test_side_by_side_models():
    function = jax.vmap(lambda *inputs: stage(*inputs, Batch()))
    assert_paths_agree(function, normal(2, 3, 5, 6, 8), normal(2, 3, 3, 8, 8), normal(2, 8))


def test_bfloat16():
    def function(x, kernel, scale):
        # Rounding may move a pool's winner, so only the smooth operations have a gradient here.
        y = kernels.convolve(x, kernel)
        pooled = jax.lax.stop_gradient(stage(x, kernel, scale, Batch()))
        return kernels.batch_norm(y, scale, scale, Batch())[0], pooled[0]

    x = normal(3, 5, 6, 8).astype(jnp.bfloat16)
    assert_paths_agree(function, x, normal(3, 3, 8, 8), normal(8), tolerance=0.03)


def test_devices_in_a_loop_equal_one_plain_batch():
    x, parameters = normal(4, 6, 5, 8), (normal(3, 3, 8, 8), normal(8))
    weights = np.array([1, 1, 1, 0], np.float32)

    def loss(parameters, x, batch):
        y, statistics = stage(x, *parameters, batch)
        return (jnp.sin(y).sum((1, 2, 3)) * batch.weights).sum(), statistics

    def step(_, inputs):
        batch = Batch(inputs[1], "devices")
        gradient, statistics = jax.grad(loss, has_aux=True)(parameters, inputs[0], batch)
        return None, (jax.lax.psum(gradient, "devices"), statistics)

    steps = jax.pmap(lambda inputs: jax.lax.scan(step, None, inputs)[1], "devices")
    actual = steps((x.reshape(2, 1, 2, *x.shape[1:]), weights.reshape(2, 1, 2)))
    with kernels.plain():
        expected = jax.jit(jax.grad(loss, has_aux=True))(parameters, x[:3], Batch(weights[:3]))
    assert_close(jax.tree.map(lambda each: np.asarray(each)[1, 0], actual), expected)


def test_a_program_may_have_enabled_64_bits():
    with jax.enable_x64():
        inputs = normal(2, 5, 6, 8), normal(3, 3, 8, 8), normal(8)
        assert_paths_agree(lambda *inputs: stage(*inputs, Batch()), *inputs)
