import numpy as np
import pytest

from lscnet_jax.config import AugmentConfig
from lscnet_jax.training.augment import COLOUR_WAVES, Draws, Examples, make_example, margin_frames

OFF = {
    "colour_db": 0,
    "gain_db": 0,
    "stretch": 0,
    "shift_bands": 0,
    "mixing": "none",
    "lowpass_probability": 0,
}
TAPE = np.random.default_rng(0).uniform(-40, 10, (60, 8, 1)).astype(np.float32)
FIRST, SECOND = TAPE[10:18], TAPE[[43, 44, 40, 41, 42, 43, 44, 40]]


def example(draws, tape=TAPE, **settings):
    """From frame 10 of a clip of 40, and if mixing, from frame 3 of the clip of 5 after it."""
    config = AugmentConfig(**OFF | settings)
    sources = np.array([[0, 40], [40, 5], [10, 3]])[:, : 1 + (config.mixing != "none")]
    uniform = np.array([draws.get(name, 0.5) for name in Draws._fields], np.float32)
    normal = np.random.default_rng(draws.get("colour", 0)).normal(size=(2, COLOUR_WAVES))
    colour = normal[: sources.shape[1]].astype(np.float32)
    drawn = Examples(None, sources[2], None, uniform, None, colour, None)
    return make_example(
        tape[..., 0], *sources[:2], drawn, config=config, window=8, bands=tape.shape[1]
    )


def test_with_no_augmentation_a_crop_is_the_stored_frames():
    np.testing.assert_array_equal(example({})[0], FIRST)


def test_gain_adds_decibels():
    np.testing.assert_allclose(example({"gain": 0.75}, gain_db=6)[0], FIRST + 3, atol=1e-3)


def test_colouring_is_a_smooth_steady_filter_of_the_stated_strength():
    flat = np.zeros((60, 64, 1), np.float32)
    crops = np.array([example({"colour": i}, flat, colour_db=5)[0][..., 0] for i in range(200)])
    assert np.ptp(crops, axis=1).max() < 1e-3
    assert np.sqrt(np.square(crops).mean()) == pytest.approx(5, rel=0.07)
    assert np.diff(crops).std() < 0.25 * crops.std()


def test_colouring_leaves_silence_silent():
    silence = np.full((60, 8, 1), -80, np.float32)
    np.testing.assert_allclose(example({}, silence, colour_db=5)[0], -80, atol=1e-2)


def test_a_shift_moves_bands_and_fills_from_the_edge():
    shifted, _ = example({"shift": 1}, shift_bands=2)
    np.testing.assert_allclose(shifted, FIRST[:, [0, 0, 0, 1, 2, 3, 4, 5]], atol=1e-4)


def test_a_stretch_stays_within_the_margin_that_streaming_reads():
    ramp = np.arange(60, dtype=np.float32)[:, None, None]
    frames = np.ravel(example({"stretch": 1}, ramp, stretch=1)[0])
    assert np.diff(frames).mean() == 2
    margin = margin_frames(AugmentConfig(stretch=1), 8)
    assert frames[0] >= 10 - margin and frames[-1] < 18 + margin


@pytest.mark.parametrize("mixing", ["mixup", "between_class"])
def test_mixing_adds_powers(mixing):
    mixed, shares = example({"mix": 0, "ratio": 0.25}, mixing=mixing)
    a, b = 10 ** (FIRST / 10), 10 ** (SECOND / 10)
    weights = [0.25, 0.75]
    if mixing == "between_class":  # Amplitudes in the ratio of the labels, at equal loudness.
        weights = [0.25**2 / a.sum(axis=1).max(), 0.75**2 / b.sum(axis=1).max()]
    expected = np.average([a, b], axis=0, weights=weights)
    np.testing.assert_allclose(mixed, 10 * np.log10(expected), atol=1e-3)
    np.testing.assert_allclose(shares, [0.25, 0.75])
    unmixed, shares = example({"mix": 0.9}, mixing=mixing)
    np.testing.assert_allclose(unmixed, FIRST, atol=1e-3)
    np.testing.assert_allclose(shares, [1, 0])


@pytest.mark.parametrize("mixing", ["mixup", "between_class"])
@pytest.mark.parametrize("partner_db", [-80, -60])
def test_a_silent_partner_changes_neither_the_sound_nor_its_label(mixing, partner_db):
    tape = np.concatenate([TAPE[:40], np.full_like(TAPE[40:], partner_db)])
    mixed, shares = example({"mix": 0, "ratio": 0.9}, tape, mixing=mixing)
    np.testing.assert_allclose(mixed, FIRST, atol=1e-3)
    np.testing.assert_allclose(shares, [1, 0])


def test_the_lowpass_empties_a_top_band_unless_the_sound_lies_there():
    cut, _ = example({"lowpass": 0.2}, lowpass_probability=0.5)
    np.testing.assert_allclose(cut[:, :6], FIRST[:, :6], atol=1e-3)
    np.testing.assert_allclose(cut[:, 6:], -80, atol=1e-3)
    whole, _ = example({"lowpass": 0.6}, lowpass_probability=0.5)
    np.testing.assert_allclose(whole, FIRST, atol=1e-3)
    shrill = TAPE + 30 * (np.arange(8) == 7)[None, :, None].astype(np.float32)
    kept, _ = example({"lowpass": 0.2}, shrill, lowpass_probability=0.5)
    np.testing.assert_allclose(kept, shrill[10:18], atol=1e-3)
