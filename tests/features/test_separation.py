import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import median_filter

from lscnet_jax import LscnetError, separate
from lscnet_jax.features.median import running_median

pytestmark = pytest.mark.accelerator


def reference(s, harmonic_length, percussive_length, power, zero=False):
    """Eqs. 9-15 in float64."""
    s = s.astype(np.float64)
    h = median_filter(s, (harmonic_length, 1), mode="reflect")
    p = median_filter(s, (1, percussive_length), mode="reflect")
    r = np.maximum(s - h - p, 0) if zero else np.abs(s - h - p)
    return [s * x**power / (h**power + p**power + r**power) for x in (h, p, r)]


@pytest.mark.parametrize(
    ("shape", "lengths", "power", "rule"),
    [
        ((50, 64), (17, 17), 2, "absolute"),
        ((33, 40), (31, 7), 1.5, "zero"),
        ((5, 3), (9, 5), 1, "absolute"),
        ((1, 6), (3, 1), 3, "absolute"),
    ],
)
def test_equals_scipy_in_float64(shape, lengths, power, rule):
    s = np.exp(np.random.default_rng(0).normal(0, 4, shape)).astype(np.float32)
    names = dict(zip(("harmonic_length", "percussive_length"), lengths, strict=True))
    parts = separate(s, **names, power=power, negative_residual=rule)
    for ours, theirs in zip(parts, reference(s, *lengths, power, rule == "zero"), strict=True):
        np.testing.assert_allclose(ours / s, theirs / s, atol=2e-6)


def test_equals_librosa_on_a_complex_stft():
    import librosa

    stft = librosa.stft(np.random.default_rng(1).normal(size=4000).astype(np.float32), n_fft=128)
    harmonic, percussive = librosa.decompose.hpss(stft, kernel_size=(17, 9))
    parts = separate(stft.T, harmonic_length=17, percussive_length=9, power=2, residual=False)
    np.testing.assert_allclose(parts.harmonic, harmonic.T, atol=1e-4)
    np.testing.assert_allclose(parts.percussive, percussive.T, atol=1e-4)
    assert not np.any(parts.residual)


@given(arrays(np.float32, (2, 12, 10), elements=st.just(0) | st.floats(2**-70, 2**70, width=32)))
def test_parts_sum_to_the_input_at_any_scale(s):
    parts = np.array(separate(s, harmonic_length=5, percussive_length=5))
    assert (parts >= 0).all()
    np.testing.assert_allclose(parts.sum(axis=0), s, rtol=1e-5)


def test_a_tone_is_harmonic_and_a_click_percussive():
    s = np.full((50, 64), 1e-4, np.float32)
    s[:, 20] = s[30, :] = 1
    parts = separate(s)
    assert parts.harmonic[10, 20] > 0.99
    assert parts.percussive[30, 50] > 0.99


@pytest.mark.parametrize(("rule", "low", "high"), [("absolute", 0.2, 0.34), ("zero", 0, 0.02)])
def test_steady_noise_stays_in_the_residual_unless_negatives_are_zeroed(rule, low, high):
    s = np.random.default_rng(0).gamma(10, size=(50, 64)).astype(np.float32)
    assert low <= separate(s, negative_residual=rule).residual.sum() / s.sum() < high


def test_silence_gives_zeros():
    assert not np.any(np.array(separate(np.zeros((50, 64), np.float32))))


@pytest.mark.parametrize("length", [1, 3, 7, 15, 17, 31, 33, 63])
def test_the_sorting_network_finds_the_median(length):
    x = np.random.default_rng(length).integers(0, 40, (200, 3), np.int32)
    expected = np.median(np.lib.stride_tricks.sliding_window_view(x, length, axis=0), axis=-1)
    np.testing.assert_array_equal(running_median(x, length, axis=0), expected)


@pytest.mark.parametrize(
    ("shape", "length", "cause"), [((5,), 3, "shape"), ((5, 5), 4, "odd"), ((5, 5), 101, "63")]
)
def test_bad_arguments_are_named(shape, length, cause):
    with pytest.raises(LscnetError, match=cause):
        separate(np.ones(shape), harmonic_length=length)
