"""The label does not depend on the recorder."""

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from lscnet_jax import Classifier, ablate, train
from lscnet_jax.errors import ConfigError
from lscnet_jax.studies.conditions import Conditions
from lscnet_jax.studies.plans import Condition
from tests.support import CLASSES, RATE, TINY, read_csv, sound, write


@pytest.fixture(scope="module")
def classifier(workdir):
    return Classifier.load(workdir)


def predict(classifier, samples):
    return classifier.predict(samples, sample_rate_hz=RATE)[0]


@given(label=st.sampled_from(CLASSES), gain_db=st.floats(-40, 12))
def test_gain_changes_no_probability(classifier, label, gain_db):
    samples = sound(label, 99)
    expected = predict(classifier, samples).probabilities
    found = predict(classifier, samples * 10 ** (gain_db / 20)).probabilities
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("level_db", [-120, -92, -80])
def test_a_recorders_own_hiss_is_silence(classifier, level_db):
    hiss = np.random.default_rng(0).normal(0, 10 ** (level_db / 20), 3 * RATE)
    assert predict(classifier, hiss).label == "silence"
    assert not classifier.timeline(hiss, sample_rate_hz=RATE).events


def test_a_slam_does_not_relabel_a_steady_minute_and_a_call_in_a_quiet_one_counts(classifier):
    steady = sound("hiss", 99, seconds=60) / 10
    steady[RATE : RATE + 800] += 0.6 * sound("tone", 99, seconds=0.1)
    assert predict(classifier, steady).label == "hiss"
    quiet = sound("hiss", 99, seconds=60) / 100
    quiet[RATE : RATE + 4000] += sound("tone", 99) / 3
    assert predict(classifier, quiet).label == "tone"


def test_absolute_level_tells_loud_from_quiet(tmp_path):
    for seed in range(10):
        write(f"data/near/{seed}.wav", sound("hiss", seed))
        write(f"data/far/{seed}.wav", sound("hiss", 20 + seed) / 30)
        write(f"data/tone/{seed}.wav", sound("tone", seed))
    calibrated = {"model.level": "absolute", "augment": {"colour_db": 0, "lowpass_probability": 0}}
    assert train("data", TINY, overrides=calibrated, folds=1)["accuracy"] == 1


def test_a_model_of_narrowband_clips_ignores_what_a_better_recorder_adds(tmp_path):
    def narrow(label, seed):
        fade = np.minimum(np.hanning(RATE // 2) * 10, 1)
        return soxr.resample(soxr.resample(sound(label, seed) * fade, RATE, 4000), 4000, RATE)

    for label in CLASSES:
        for seed in range(6):
            write(f"data/{label}/{seed}.wav", narrow(label, seed), subtype="FLOAT")
    classifier = Classifier.load(train("data", TINY, folds="none")["workdir"])
    whistle = np.sin(2 * np.pi * 3500 / RATE * np.arange(RATE // 2)) * np.hanning(RATE // 2)
    for label in CLASSES:
        expected = predict(classifier, narrow(label, 99)).probabilities
        found = predict(classifier, narrow(label, 99) + whistle / 20).probabilities
        assert found == pytest.approx(expected, abs=0.02)


def test_a_study_sets_each_condition_against_the_unchanged_clips(sounds):
    conditions = {"gain_db": np.array([-40, -100]), "pink_snr_db": [-30]}
    study = {"variants": {"model": {}}, "conditions": conditions}
    quieter, lost, drowned = ablate(study, sounds, TINY, workdir="w", folds=1)["conditions"]
    assert (quieter["condition"], quieter["difference"]) == ("Gain of -40 dB", 0)
    assert lost["accuracy"] == 0 and drowned["verdict"] == "worse"
    assert read_csv("w/study.csv")[-1]["condition"] == "Pink noise at -30 dB SNR"
    with pytest.raises(ConfigError, match="Did you mean gain_db"):
        ablate(study | {"conditions": {"gain": [1]}}, sounds, TINY)


def changed(kind, value, signal):
    return Conditions([Condition(kind, value)])(signal, RATE, np.random.default_rng(0), [])[0]


@pytest.mark.parametrize(
    ("kind", "value", "hz", "expected_db"),
    [
        ("gain_db", -20, 500, -20),
        ("gain_db_16_bit", -20, 500, -20),
        ("sample_rate_hz", 4000, 500, 0),
        ("highpass_hz", 300, 300, -3),
        ("highpass_hz", 300, 75, -24),
    ],
)
def test_a_condition_changes_a_tones_level_as_stated(kind, value, hz, expected_db):
    tone = np.sin(2 * np.pi * hz / RATE * np.arange(RATE), dtype=np.float32)
    ratio = changed(kind, value, tone)[1000:-1000].std() / tone.std()
    assert 20 * np.log10(ratio) == pytest.approx(expected_db, abs=0.3)


def test_a_lower_rate_loses_the_top_and_a_room_rings_as_long_as_stated():
    assert changed("sample_rate_hz", 4000, np.sin(2.4 * np.arange(RATE)))[999:-999].std() < 1e-3
    response = changed("reverberation_s", 0.5, np.eye(1, RATE)[0])
    early, late = (response[i : i + 400].std() for i in (1, 1 + RATE // 4))
    assert 20 * np.log10(late / early) == pytest.approx(-30, abs=1.5)
