import os
from pathlib import Path

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from hypothesis import strategies as st

from lscnet_jax.models import kernels
from lscnet_jax.models.efficientat import cpu_operations, front_end, operations
from lscnet_jax.models.efficientat.classes import audioset_classes
from lscnet_jax.models.efficientat.network import AudioSetHead, EfficientAT
from lscnet_jax.models.efficientat.operations import Affine
from lscnet_jax.models.efficientat.weights import read_pretrained

REAL = Path(os.environ.get("LSCNET_REAL_AUDIO", "")).resolve() / "efficientat"
needs_real = pytest.mark.skipif(not REAL.is_dir(), reason="needs real weights")


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def assert_close(ours, reference):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(reference), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


@hypothesis.settings(max_examples=1)
@hypothesis.example(time=6, frequency=7, size=5, stride=2, expands=True)
@hypothesis.given(
    time=st.integers(1, 9),
    frequency=st.integers(1, 9),
    size=st.sampled_from([3, 5]),
    stride=st.sampled_from([1, 2]),
    expands=st.booleans(),
)
def test_tuned_operations_and_their_gradients_match_the_plain(
    time, frequency, size, stride, expands
):
    rng = np.random.default_rng(0)
    stem, expand, depthwise, project = (
        Affine(normal(rng, *shape), normal(rng, shape[-1]))
        for shape in [(3, 3, 1, 8), (1, 1, 8, 8), (size, size, 1, 8), (1, 1, 8, 4)]
    )
    x = normal(rng, 1, 2 * time, 2 * frequency - 1, 1)
    inputs = x, stem, expand if expands else None, depthwise, normal(rng, 1, 8), project

    def results(run):
        def loss(inputs):
            x, stem, expand, depthwise, gains, project = inputs
            x = run.stem(x, stem)
            x = run.expand_and_filter(x, expand, depthwise, stride, operations.hard_swish)
            x = run.project(x, gains, project)
            return run.channel_means(x * x).sum(), x

        return jax.jit(jax.value_and_grad(loss, has_aux=True))(inputs)

    assert_close(results(cpu_operations), results(operations))


def random_variables(network, x):
    rng = np.random.default_rng(0)
    return jax.tree.map(
        lambda like: normal(rng, *like.shape) / np.float32(np.prod(like.shape[:-1]) + 1) ** 0.5,
        jax.eval_shape(network.init, jax.random.key(0), x),
    )


def test_the_tuned_network_matches_an_export_of_the_plain_one_for_any_batch():
    network, x = EfficientAT(0.4), normal(np.random.default_rng(1), 3, 37, 32, 1)
    variables = random_variables(network, x)
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 37, 32, 1"), jnp.float32)
    with kernels.plain():
        exported = jax.export.export(jax.jit(lambda x: network.apply(variables, x)))(shape)
    program = exported.mlir_module()
    assert "stablehlo.while" not in program
    assert "stablehlo.case" not in program
    assert_close(jax.jit(network.apply)(variables, x), exported.call(x))


@pytest.mark.parametrize(("width", "millions"), [(0.4, 0.98), (1.0, 4.88)])
def test_sizes_are_the_published_ones(width, millions):
    key, x = jax.random.key(0), np.zeros((1, 8, 8, 1), np.float32)
    with kernels.plain():
        embedding, network = jax.eval_shape(EfficientAT(width).init_with_output, key, x)
    head = jax.eval_shape(AudioSetHead(width).init, key, embedding)
    leaves = jax.tree.leaves((network, head))
    folded_scales = sum(each.shape[-1] for each in leaves if each.ndim == 4)
    assert round((sum(each.size for each in leaves) + folded_scales) / 1e6, 2) == millions


def test_the_spectrogram_matches_scipy():
    samples = normal(np.random.default_rng(0), 3210)
    emphasised = scipy.signal.lfilter([1, -0.97], 1, samples)[1:]
    window = scipy.signal.windows.hann(800, sym=True)
    transform = scipy.signal.ShortTimeFFT(window, hop=320, fs=32000, mfft=1024)
    power = transform.spectrogram(emphasised, p0=0, p1=11, padding="even").T
    ours = jax.jit(front_end.mel_power)(samples)
    np.testing.assert_allclose(ours, power @ front_end.mel_filters(), rtol=1e-3, atol=1e-4)


def test_mel_filters_are_triangles_in_mel_between_their_edges():
    mel = np.log1p(np.fft.rfftfreq(1024, 1 / 32000) / 700)
    edges = np.log1p(front_end.mel_edges_hz() / 700)
    expected = [np.interp(mel, edges[i : i + 3], [0, 1, 0]) for i in range(128)]
    np.testing.assert_allclose(front_end.mel_filters().T, expected, atol=1e-6)


def test_there_is_a_name_for_each_output():
    assert len(set(audioset_classes())) == 527


@needs_real
def test_real_weights_give_the_makers_results():
    reference, pretrained = (
        np.load(REAL / "reference.npz"),
        read_pretrained(next(REAL.glob("*.pt"))),
    )

    @jax.jit
    def tag(samples, network, head):
        x = front_end.normalise(front_end.mel_power(samples))
        embedding = EfficientAT(pretrained.width).apply({"params": network}, x[..., None])
        logits = AudioSetHead(pretrained.width).apply({"params": head}, embedding)
        return {"spectrogram": x.mT, "embedding": embedding, "logits": logits}

    ours = tag(reference["waveform"], pretrained.network, pretrained.head)
    for name, values in ours.items():
        np.testing.assert_allclose(values, reference[name], rtol=0, atol=1e-3, err_msg=name)
    best = np.argsort(np.asarray(ours["logits"][1]))[-5:]
    assert "Chainsaw" in [audioset_classes()[i] for i in best]


def test_features_are_logs_of_the_embedding_and_the_hidden_layer():
    head, embedding = AudioSetHead(0.4), np.abs(normal(np.random.default_rng(1), 2, 384))
    variables = random_variables(head, embedding)
    layer = variables["params"]["hidden"]
    hidden = embedding @ layer["kernel"] + layer["bias"]
    expected = np.log(np.hstack([embedding, hidden * np.clip(hidden + 3, 0, 6) / 6]) + 0.5)
    assert_close(head.apply(variables, embedding, method="features"), expected)
