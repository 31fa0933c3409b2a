"""The networks against the paper, the plain path and the PyTorch twin."""

import jax
import numpy as np
import pytest
from flax import traverse_util

from lscnet_jax.config import MEL_INPUTS, FeatureConfig, ModelConfig
from lscnet_jax.config.presets import load_config
from lscnet_jax.models import families, kernels
from lscnet_jax.models.blocks import FrequencySelfCalibration
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.kernels import Batch
from lscnet_jax.models.scratch import BuiltIn as Network
from lscnet_jax.training.vectors import pack


def blueprint_of(network, channels, bands=64):
    features = FeatureConfig(inputs=MEL_INPUTS[:channels], bands=bands)
    return Blueprint(features, network.config, 8, network.classes)


def random_variables(network, bands, channels):
    """Initial values, disturbed so that no gain is 1 and no offset 0."""
    rng = np.random.default_rng(0)
    variables = families.initial_variables(blueprint_of(network, channels, bands), rng)
    return jax.tree.map(
        lambda x: x + rng.uniform(-0.2, 0.2, x.shape).astype(x.dtype) * (x.ndim == 1), variables
    )


def features(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def numpy_convolution(x, kernel, bias):
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    return np.einsum("btfcij,ijco->btfo", windows, kernel) + bias


def test_calibration_block_is_equations_16_to_19():
    block, x = FrequencySelfCalibration((1, 2), 2), features(2, 5, 6, 8) + 0.5
    rng = np.random.default_rng(2)
    shapes = jax.eval_shape(block.init, jax.random.key(0), x)["params"]
    p = jax.tree.map(lambda like: rng.normal(0, 0.3, like.shape).astype(np.float32), shapes)

    pooled = (x[:, :, 0::2] + x[:, :, 1::2]) / 2
    x1 = x + numpy_convolution(pooled, **p["context"]).repeat(2, axis=2)
    hidden = np.maximum(x1.mean((1, 2)) @ p["squeeze"]["kernel"], 0)
    gate = 1 / (1 + np.exp(-hidden @ p["excite"]["kernel"]))
    expected = numpy_convolution(x, **p["main"]) * gate[:, None, None]

    assert hidden.any()
    np.testing.assert_allclose(jax.jit(block.apply)({"params": p}, x), expected, atol=1e-4)


@pytest.mark.parametrize("architecture", ["lscnet", "scnet"])
@pytest.mark.parametrize("depth", [13, 19, 25])
def test_depth_counts_convolutions(architecture, depth):
    network = Network(ModelConfig(architecture=architecture, depth=depth, width=1.0), 10)
    leaves = traverse_util.flatten_dict(
        families.shapes_of(blueprint_of(network, 1))["params"]
    ).values()
    assert sum(leaf.ndim == 4 for leaf in leaves) == depth


@pytest.mark.parametrize(("depth", "count"), [(13, 540_516), (19, 883_026), (25, 1_353_120)])
def test_parameters_match_table_2(depth, count):
    network = Network(load_config("paper", {"model.depth": depth}).model, 10)
    assert families.count_parameters(blueprint_of(network, 1)) == pytest.approx(count, rel=0.01)


@pytest.mark.parametrize(
    ("architecture", "depth", "time", "bands"),
    [("lscnet", 13, 1, 1), ("lscnet", 31, 5, 67), ("scnet", 13, 21, 3)],
)
def test_any_size_gives_the_plain_logits(architecture, depth, time, bands):
    network = Network(ModelConfig(architecture=architecture, depth=depth, width=0.1), 3)
    variables, x = random_variables(network, bands, 2), features(2, time, bands, 2)
    apply = jax.jit(network.apply)
    with kernels.plain():
        expected = apply(variables, x).logits
    assert expected.shape == (2, 3)
    np.testing.assert_allclose(apply(variables, x).logits, expected, atol=1e-4, equal_nan=False)


def test_training_gives_the_plain_gradient_and_statistics():
    network = Network(ModelConfig(depth=13, width=0.17), 3)
    variables, x = random_variables(network, 14, 1), features(3, 9, 14, 1)
    batch = Batch(np.array([1, 1, 0], np.float32))

    def loss(params):
        output, changed = network.apply(
            variables | {"params": params}, x, batch, mutable=["batch_stats"]
        )
        return jax.nn.log_softmax(output.logits)[:2, 0].sum(), changed

    run = jax.jit(jax.grad(loss, has_aux=True))
    with kernels.plain():
        expected = run(variables["params"])
    for a, b in zip(map(pack, run(variables["params"])), map(pack, expected), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * abs(b).max(), equal_nan=False)


@pytest.mark.parametrize(("head_bands", "cells_in_each"), [(1, 6), (3, 2), (4, 2), (8, 1)])
def test_the_head_sees_the_mean_of_each_range_of_frequency(head_bands, cells_in_each):
    def embedding(head_bands):
        network = Network(ModelConfig(depth=13, width=0.1, head_bands=head_bands), 3)
        head = random_variables(network, 24, 1)["params"]["head"]
        variables = finest | {"params": finest["params"] | {"head": head}}
        with kernels.plain():
            return jax.jit(network.apply)(variables, features(2, 9, 24, 1)).embedding

    finest = random_variables(Network(ModelConfig(depth=13, width=0.1), 3), 24, 1)
    by_cell = np.reshape(embedding(6), (2, -1, cells_in_each, 32))
    assert by_cell.shape[1] * cells_in_each == 6 and np.ptp(by_cell, axis=(1, 2)).any()
    np.testing.assert_allclose(embedding(head_bands), by_cell.mean(2).reshape(2, -1), atol=1e-4)


@pytest.mark.parametrize(("time", "bands"), [(6, 9), (5, 7)])
def test_a_patch_holds_its_cells_and_the_edge_fills_a_partial_one(time, bands):
    x = features(2, time, bands, 2)
    patches = np.asarray(kernels.as_patches(x, (2, 3)))
    assert patches.shape == (2, 3, 3, 12)
    for row, column in np.ndindex(3, 3):
        cells = [
            x[:, min(2 * row + i, time - 1), min(3 * column + j, bands - 1)]
            for i, j in np.ndindex(2, 3)
        ]
        np.testing.assert_array_equal(patches[:, row, column], np.concatenate(cells, 1))


@pytest.mark.parametrize("is_timed", [False, True])
def test_bodies_train_as_networks_of_their_own_and_answer_by_their_mean(is_timed):
    single = Network(ModelConfig(depth=13, width=0.1), 3, is_timed=is_timed)
    pair = Network(ModelConfig(depth=13, width=0.1, bodies=2), 3, is_timed=is_timed)
    variables, x = random_variables(pair, 12, 1), features(3, 8, 12, 1)
    head = variables["params"]["head"]

    def alone(body, kernel):
        own = {name: {"body": variables[name][body]} for name in ("params", "batch_stats")}
        own["params"]["head"] = head | {"kernel": kernel}
        return jax.jit(single.apply)(variables | own, x).steps

    with kernels.plain():
        each = list(map(alone, ("body", "body1"), np.split(head["kernel"], 2), strict=True))
        keep = np.ones((len(x), len(head["kernel"])), np.float32)
        apart = jax.jit(pair.apply)(variables, x, keep=keep).steps
        together = jax.jit(pair.apply)(variables, x).steps
    assert not np.allclose(*each, atol=1e-2)
    np.testing.assert_allclose(apart, np.concatenate(each), atol=1e-4)
    np.testing.assert_allclose(together, np.mean(each, axis=0), atol=1e-4)


@pytest.mark.parametrize("head_bands", [1, 8])
def test_twin_gives_the_same_logits(head_bands):
    torch = pytest.importorskip("torch")
    from benchmarks.twin import Twin, load_flax

    config = ModelConfig(width=0.25, head_bands=head_bands)
    network, twin = Network(config, 5), Twin(config, 5, 27, 2).eval()
    variables, x = random_variables(network, 27, 2), features(2, 19, 27, 2)
    variables["normalisation"]["bandwidth"] = np.ones(1, np.float32)  # The twin hears every band.
    load_flax(twin, variables)
    expected = twin(torch.from_numpy(x).permute(0, 3, 1, 2)).detach().numpy()
    np.testing.assert_allclose(jax.jit(network.apply)(variables, x).logits, expected, atol=1e-4)
