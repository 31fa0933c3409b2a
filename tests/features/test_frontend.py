import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lscnet_jax.config import MEL_INPUTS, STFT_INPUTS, FeatureConfig
from lscnet_jax.errors import ConfigError
from lscnet_jax.features.frames import Frames
from lscnet_jax.features.frontend import FrontEnd, front_end
from lscnet_jax.features.spectrogram import mel_edges_hz
from tests.features.test_separation import reference
from tests.support import TINY

pytestmark = pytest.mark.accelerator
SMALL = dataclasses.replace(TINY.features, inputs=MEL_INPUTS)


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, samples).astype(np.float32)


def decibels(power):
    return 10 * np.log10(power + 1e-8)


@pytest.mark.parametrize(("scale", "window", "hop"), [("htk", 256, 128), ("slaney", 400, 90)])
def test_mel_inputs_equal_librosa_and_scipy(scale, window, hop):
    import librosa

    config = dataclasses.replace(SMALL, mel_scale=scale, window_samples=window, hop_samples=hop)
    clips = [noise(3000), noise(9001, 1)]
    for clip, frames in zip(clips, front_end(config).batch(clips), strict=True):
        options = {"n_fft": window, "hop_length": hop, "n_mels": 16, "htk": scale == "htk"}
        mel = librosa.feature.melspectrogram(y=clip.astype(float), sr=8000, **options).T
        expected = np.stack([mel, *reference(mel, 5, 5, 2)], axis=-1)
        np.testing.assert_allclose(frames.features, decibels(expected), atol=0.02)


@pytest.mark.parametrize(("spectrum", "exponent"), [("power", 2), ("magnitude", 1)])
def test_stft_inputs_equal_librosa(spectrum, exponent):
    import librosa

    clip = noise(5000)
    config = dataclasses.replace(SMALL, inputs=STFT_INPUTS, spectrum=spectrum)
    s = np.abs(librosa.stft(clip.astype(float), n_fft=256, hop_length=128)) ** exponent
    expected = np.stack([s, *librosa.decompose.hpss(s, kernel_size=5)]).T ** (2 / exponent)
    [frames] = front_end(config).batch([clip])
    np.testing.assert_allclose(frames.features, decibels(expected), atol=0.02)


def test_the_default_scale_is_equation_8():
    steps = np.diff(1000 * np.log2(1 + mel_edges_hz(FeatureConfig()) / 1000))
    np.testing.assert_allclose(steps, 1000 * np.log2(1 + 11.025) / 65)


def test_any_inputs_stack_in_the_order_given():
    clip, config = noise(2000), dataclasses.replace(SMALL, inputs=("c_msr", "c_sh", "mel"))
    [mixed], [plain] = front_end(config).batch([clip]), front_end(SMALL).batch([clip])
    assert mixed.features.shape == (16, 16, 3)
    np.testing.assert_allclose(mixed.features[..., [0, 2]], plain.features[..., [3, 0]], atol=1e-3)


@given(st.lists(st.integers(1, 3000) | st.integers(130_000, 132_000), min_size=1, max_size=5))
def test_a_clip_does_not_depend_on_its_neighbours(lengths):
    clips, front = [noise(n, seed) for seed, n in enumerate(lengths)], front_end(SMALL)
    for clip, together in zip(clips, front.batch(clips), strict=True):
        assert len(together.features) == len(clip) // 128 + 1
        np.testing.assert_allclose(together.features, front.batch([clip])[0].features, atol=1e-3)


@pytest.mark.parametrize("block", [77_777, 5_000_000])
def test_a_streamed_recording_equals_the_whole(block):
    clip, front = noise(2_500_003), front_end(SMALL)
    blocks = (clip[i : i + block] for i in range(0, len(clip), block))
    pieces = [frames for _, frames in front.stream([blocks])]
    assert len(pieces) > 2
    for streamed, whole in zip(Frames.join(pieces), front.batch([clip])[0], strict=True):
        np.testing.assert_allclose(streamed, whole, atol=1e-3)


def test_many_lengths_need_one_compilation():
    front = FrontEnd(SMALL)
    for samples in (1, 400, 4001, 300_000):
        front.batch([noise(samples)])
    assert front._spectra._cache_size() == front._features._cache_size() == 1


def test_levels_are_relative_to_full_scale_and_silence_is_finite():
    sine = np.sin(np.arange(4000, dtype=np.float32))
    loud, silent = front_end(SMALL).batch([sine, np.zeros(4000, np.float32)])
    np.testing.assert_allclose(loud.level_db[2:-2], -3.01, atol=0.05)
    np.testing.assert_allclose(silent.features, -80, atol=1e-3)


def test_bands_narrower_than_a_bin_are_refused():
    with pytest.raises(ConfigError, match=r"features\.bands"):
        FrontEnd(FeatureConfig(window_samples=128, hop_samples=64))
