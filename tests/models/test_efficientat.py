import os
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest
import scipy.signal
from hypothesis import strategies as st

from lscnet_jax import Classifier
from lscnet_jax.config import FeatureConfig, ModelConfig
from lscnet_jax.config.sections import EFFICIENTAT_FEATURES, TAGGER
from lscnet_jax.features import efficientat
from lscnet_jax.features.frames import Frames
from lscnet_jax.features.frontend import front_end
from lscnet_jax.models import families
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.efficientat import cpu_operations, operations
from lscnet_jax.models.efficientat.classes import audioset_classes
from lscnet_jax.models.efficientat.operations import Affine

REAL = Path(os.environ.get("LSCNET_REAL_AUDIO", "")).resolve() / "efficientat"
needs_real = pytest.mark.skipif(not REAL.is_dir(), reason="needs real weights")
FEATURES = FeatureConfig(inputs=("efficientat",), **EFFICIENTAT_FEATURES)


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def assert_close(ours, reference):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(reference), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


@hypothesis.settings(max_examples=1)
@hypothesis.example(
    time=6, frequency=7, size=5, stride=2, channels=24, activation=operations.hard_swish
)
@hypothesis.given(
    time=st.integers(1, 9),
    frequency=st.integers(1, 9),
    size=st.sampled_from([3, 5]),
    stride=st.sampled_from([1, 2]),
    channels=st.sampled_from([8, 16, 24, 40]),
    activation=st.sampled_from([operations.relu, operations.hard_swish]),
)
def test_tuned_operations_and_their_gradients_match_the_plain(
    time, frequency, size, stride, channels, activation
):
    rng = np.random.default_rng(0)
    stem, expand, depthwise, project = (
        Affine(normal(rng, *shape), normal(rng, shape[-1]))
        for shape in [
            (3, 3, 1, 8),
            (1, 1, 8, channels),
            (size, size, 1, channels),
            (1, 1, channels, 4),
        ]
    )
    x = normal(rng, 1, 2 * time, 2 * frequency - 1, 1)
    inputs = x, stem, expand, depthwise, normal(rng, 1, channels), project

    def results(run):
        def loss(inputs):
            x, stem, expand, depthwise, gains, project = inputs
            x = run.stem(x, stem)
            x = run.depthwise(run.pointwise(x, expand, activation), depthwise, stride, activation)
            x = run.project(x, gains, project)
            return run.channel_means(x * x).sum(), x

        return jax.jit(lambda x: (loss(x), jax.value_and_grad(loss, has_aux=True)(x)))(inputs)

    assert_close(results(cpu_operations), results(operations))


@pytest.mark.parametrize(("width", "millions"), [(0.4, 0.98), (1.0, 4.88)])
def test_sizes_are_the_published_ones(width, millions):
    blueprint = Blueprint(FEATURES, ModelConfig(TAGGER, width=width), 300, 527)
    leaves = jax.tree.leaves(families.shapes_of(blueprint))
    folded_scales = sum(each.shape[-1] for each in leaves if each.ndim == 4)
    assert round((sum(each.size for each in leaves) + folded_scales) / 1e6, 2) == millions


def test_the_spectrogram_matches_scipy():
    samples = normal(np.random.default_rng(0), 3210)
    emphasised = scipy.signal.lfilter([1, -0.97], 1, samples)[1:]
    window = scipy.signal.windows.hann(800, sym=True)
    transform = scipy.signal.ShortTimeFFT(window, hop=320, fs=32000, mfft=1024)
    power = transform.spectrogram(emphasised, p0=0, p1=11, padding="even").T
    [frames] = front_end(FEATURES).batch([samples])
    expected = power @ efficientat.mel_filters()
    np.testing.assert_allclose(10 ** (frames.features[..., 0] / 10), expected, rtol=1e-3, atol=1e-4)


def test_a_long_signal_in_pieces_has_the_same_frames_and_its_own_level():
    samples = np.sin(np.arange(400_000, dtype=np.float32) / 8) / 10
    pieces = [own for _, own in front_end(FEATURES).stream([np.array_split(samples, 7)])]
    [whole] = front_end(FEATURES).batch([samples])
    assert len(pieces) > 1 and np.median(whole.level_db) == pytest.approx(-23, abs=0.3)
    np.testing.assert_allclose(Frames.join(pieces).features, whole.features, atol=1e-3)


def test_mel_filters_are_triangles_in_mel():
    mel = np.log1p(np.fft.rfftfreq(1024, 1 / 32000) / 700)
    edges = np.linspace(0, np.log1p(15000 / 700), 130)
    expected = [np.interp(mel, edges[i : i + 3], [0, 1, 0]) for i in range(128)]
    np.testing.assert_allclose(efficientat.mel_filters().T, expected, atol=1e-6)


def test_there_is_a_name_for_each_output():
    assert len(set(audioset_classes())) == 527


@needs_real
def test_real_weights_give_the_makers_results():
    reference, tagger = np.load(REAL / "reference.npz"), Classifier.load(next(REAL.glob("*.pt")))
    clips = list(reference["waveform"])
    power = 10 ** (
        np.array([each.features[..., 0] for each in front_end(FEATURES).batch(clips)]) / 10
    )
    dog, saw = tagger.predict(clips, sample_rate_hz=32000)
    ours = {
        "spectrogram": efficientat.normalise(power).mT,
        "embedding": tagger.embed(clips, sample_rate_hz=32000).vectors,
        "logits": scipy.special.logit([list(each.probabilities.values()) for each in (dog, saw)]),
    }
    for name, values in ours.items():
        np.testing.assert_allclose(values, reference[name], rtol=0, atol=1e-3, err_msg=name)
    loudest = np.abs(clips[0]).argmax()
    [bark] = tagger.predict(clips[0][max(loudest - 4000, 0) :][:12000], sample_rate_hz=32000)
    assert "Dog" in dog.labels and "Dog" in bark.labels and saw.label == "Chainsaw"
