import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from lscnet_jax.evaluation import statistics
from lscnet_jax.tasks import single
from lscnet_jax.tasks.decision import DecisionRule
from lscnet_jax.tasks.single import temper


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 3)), min_size=1))
def test_scores_equal_scikit_learn(pairs):
    labels, guesses = np.array(pairs).T
    chosen, truth = np.eye(5, 4, dtype=bool)[guesses], np.eye(4)[labels]
    scores = single.score(chosen * 1.0, chosen, truth, list("abcd"))
    macro = {"labels": np.unique(labels), "average": "macro", "zero_division": 0}
    assert scores["accuracy"] == pytest.approx(reference.accuracy_score(labels, guesses))
    assert scores["macro_f1"] == pytest.approx(reference.f1_score(labels, guesses, **macro))
    assert scores["balanced_accuracy"] == pytest.approx(
        reference.recall_score(labels, guesses, **macro)
    )


@pytest.mark.parametrize("temperature", [0.5, 2.5])
def test_calibration_undoes_a_known_distortion(temperature):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.ones(4), 5000)
    labels = (truth.cumsum(axis=1) < rng.random((5000, 1))).sum(axis=1)
    labels = np.eye(4)[labels]
    distorted = temper(truth, 1 / temperature)
    assert single.fit_temperature(distorted, labels) == pytest.approx(temperature, rel=0.07)
    assert (
        single.calibration_error(truth, labels) < 0.03 < single.calibration_error(distorted, labels)
    )


def test_the_interval_counts_recordings_and_not_clips():
    gaps = np.repeat(np.random.default_rng(0).normal(size=100), 16)[None]
    low, high = statistics.paired_interval(gaps, np.arange(1600).reshape(100, 16).tolist())
    assert high - low == pytest.approx(2 * 1.96 * gaps.std() / 10, rel=0.1)


def test_silence_is_no_class_unless_there_is_a_background():
    probabilities, is_silent = np.array([[0.5, 0.5], [0.6, 0.4]]), np.array([True, False])
    for other, of_silence in (("b", [0, 0]), ("Background", [0, 1])):
        rule = DecisionRule.untuned("single", ["a", other], 1, True)
        assert rule.choose(probabilities, is_silent).tolist() == [of_silence, [1, 0]]
