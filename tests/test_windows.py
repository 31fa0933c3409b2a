import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lscnet_jax import windows
from lscnet_jax.features.frames import Frames
from lscnet_jax.scoring import cut_windows


@settings(max_examples=200)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 17))
def test_windows_cover_a_clip_however_it_arrives(sizes, window):
    numbers = np.arange(sum(sizes))
    pieces = [Frames(piece, piece) for piece in np.split(numbers, np.cumsum(sizes)[:-1])]
    cut = np.concatenate([each.features for each in cut_windows(pieces, window)])
    np.testing.assert_array_equal(cut, windows.window_index(len(numbers), window))
    assert set(cut.ravel()) == set(numbers)


@pytest.mark.parametrize("count", [8, 100, 3000])
def test_one_brief_call_outweighs_a_long_quiet(count):
    probabilities = np.tile([0.9, 0.1], (count, 1))
    peak_db = np.random.default_rng(0).normal(-50, 0.5, count)
    probabilities[3:5], peak_db[3:5] = [0.1, 0.9], -30
    assert windows.pool(probabilities, peak_db, None)[1] > 0.5


def test_a_call_outweighs_background_that_is_as_loud():
    probabilities = np.tile([0.97, 0.03], (200, 1))
    probabilities[3:5] = [0.05, 0.95]
    assert windows.pool(probabilities, np.full(200, -30.0), background=0)[1] > 0.5
