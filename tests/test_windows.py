import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lscnet_jax.features import windows
from lscnet_jax.features.frames import Frames
from lscnet_jax.features.windows import cut_windows
from lscnet_jax.tasks.cells import in_context
from lscnet_jax.tasks.decision import DecisionRule

FRAME_S = 1024 / 22050


@settings(max_examples=200)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 17))
def test_windows_cover_a_clip_however_it_arrives(sizes, window):
    numbers = np.arange(sum(sizes))
    pieces = [Frames(piece, piece) for piece in np.split(numbers, np.cumsum(sizes)[:-1])]
    cut = np.concatenate([each.features for each in cut_windows(pieces, window)])
    np.testing.assert_array_equal(cut, windows.window_index(len(numbers), window))
    assert set(cut.ravel()) == set(numbers)


def pooled(level_db, probabilities, background="rain"):
    """Of frames of 46 ms. A window has the probabilities of its loudest frame."""
    index = windows.window_index(len(level_db), 32)
    loudest = index[np.arange(len(index)), level_db[index].argmax(axis=1)]
    rule = DecisionRule.untuned("single", [background, "call"], 32 * FRAME_S, ignores_gain=False)
    logits = np.log(probabilities[loudest])[:, None]
    return rule.pool(logits, windows.levels_of(level_db[index])).probabilities


def share_of_event(seconds, event_s, above_db, floor_db, floor=(0.9, 0.1), **options):
    frames = round(seconds / FRAME_S)
    level_db = np.random.default_rng(0).normal(floor_db, 1, frames)
    probabilities, event = np.tile(floor, (frames, 1)), slice(60, 60 + round(event_s / FRAME_S))
    probabilities[event], level_db[event] = [0.05, 0.95], floor_db + above_db
    return pooled(level_db, probabilities, **options)[1]


@given(st.floats(6, 3000), st.sampled_from([(1, 20), (0.3, 30), (0.1, 45)]), st.floats(-80, -45))
def test_one_brief_call_outweighs_a_long_quiet(seconds, call, floor_db):
    assert share_of_event(seconds, *call, floor_db) > 0.5


@given(st.floats(20, 3000), st.sampled_from([(0.1, 20), (0.2, 20), (0.1, 26)]), st.floats(-70, -26))
def test_a_knock_does_not_outweigh_a_long_steady_sound(seconds, knock, floor_db):
    assert share_of_event(seconds, *knock, floor_db) < 0.25


def test_a_call_outweighs_background_that_is_as_loud():
    assert share_of_event(150, 1, 3, -30, floor=(0.97, 0.03), background="background") > 0.5


def test_a_window_that_catches_only_a_sounds_edge_defers_to_its_neighbour():
    level_db = np.r_[np.full(200, -140.0), np.full(60, -20.0), np.full(200, -140.0)]
    index = windows.window_index(len(level_db), 32)
    heard = (level_db[index] > -140).sum(axis=1)
    probabilities = np.where(heard[:, None] < 16, [0.9, 0.1], [0.1, 0.9])
    found = probabilities[in_context(windows.levels_of(level_db[index]))]
    assert (probabilities[heard > 0, 0] > 0.5).sum() == 2 and (found[heard > 0, 1] > 0.5).all()
