import io

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from lscnet_jax.audio.sketch import MOST_LANDMARKS, Sketcher, landmarks_of
from lscnet_jax.datasets.copies import find_copies, find_known
from lscnet_jax.datasets.folds import linked
from tests.scenes import scene
from tests.support import CLASSES, sound

RATE = 22050


def sketch(samples, rate=RATE, cuts=()):
    sketcher = Sketcher(rate)
    samples = samples.astype(np.float32)
    passed = np.concatenate(list(sketcher.passing(np.split(samples, cuts))))
    np.testing.assert_array_equal(passed, samples)
    return sketcher.sketch()


def encoded(samples, kind):
    soundfile.write(file := io.BytesIO(), samples, RATE, format=kind)
    return soundfile.read(io.BytesIO(file.getvalue()))[0]


COPIES = {
    "quieter": lambda x: sketch(encoded(x / 30, "WAV")),
    "inverted, with an offset": lambda x: sketch(0.1 - x),
    "ogg": lambda x: sketch(encoded(x, "OGG")),
    "mp3": lambda x: sketch(encoded(x, "MP3")),
    "at 8 kHz": lambda x: sketch(soxr.resample(x, RATE, 8000), 8000),
    "at 48 kHz": lambda x: sketch(soxr.resample(x, RATE, 48000), 48000),
    "trimmed ogg": lambda x: sketch(encoded(x[7919:-5003], "OGG")),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_is_matched_with_its_original_and_no_other(kind):
    originals = [scene(seed, rate=RATE) for seed in range(8)]
    sketches = [*map(sketch, originals), *map(COPIES[kind], originals)]
    assert {tuple(sorted(pair)) for pair in find_copies(sketches)} == {(i, i + 8) for i in range(8)}
    assert find_known(sketches[8:], sketches[:3]) == {0, 1, 2}


@given(st.integers(0, 22 * RATE))
def test_a_cut_from_anywhere_is_known_and_its_neighbour_is_no_copy(start):
    whole = np.random.default_rng(0).normal(0, 0.1, 30 * RATE)
    cuts = [sketch(cut) for cut in np.split(whole[start : start + 8 * RATE], 2)]
    assert find_known(cuts, [sketch(whole)]) == {0, 1} and not find_copies(cuts)


def test_sounds_that_are_only_alike_are_no_copies():
    rng, t = np.random.default_rng(0), np.arange(RATE) / RATE
    tones = [np.sin(2 * np.pi * hz * t) for hz in [440, 440, *rng.uniform(100, 4000, 40)]]
    beeps = [tone * (t * 6 % 1 < 0.3) for tone in tones[1:]]
    same_start = [np.concatenate([scene(0, 0.3, RATE), scene(i, 4, RATE)]) for i in range(1, 9)]
    sketches = [sketch(each) for each in [*tones, *beeps, *same_start, t * 0, t * 0, t[:9]]]
    sketches += [sketch(sound(label, seed), 8000) for label in CLASSES for seed in range(100)]
    assert find_copies(sketches) == []


def test_a_crowd_of_copies_is_chained_by_few_pairs():
    pairs = find_copies([sketch(scene(0, rate=RATE))] * 500)
    keys = [[str(pair) for pair in pairs if clip in pair] for clip in range(500)]
    assert len(linked(keys)) == 1 and len(pairs) < 5000


def test_a_long_sketch_is_bounded_and_does_not_depend_on_the_blocks():
    whole = np.random.default_rng(0).standard_normal(1500 * 4000, np.float32)
    long = sketch(whole, 4000)
    assert len(landmarks_of(long)) == MOST_LANDMARKS
    assert sketch(whole, 4000, [1, 39_999, 40_000, 1_234_567]) == long
    assert find_known([sketch(whole[-54_321:-14_321], 4000)], [long]) == {0}
