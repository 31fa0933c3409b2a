"""Scores, thresholds, cells and events, against independent references."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics as reference

from lscnet_jax.datasets.clips import Annotation
from lscnet_jax.evaluation.detections import Heard, score_heard
from lscnet_jax.tasks import multi, timelines
from lscnet_jax.tasks.cells import Cells
from lscnet_jax.tasks.decision import DecisionRule
from lscnet_jax.tasks.events import EventFinder, events_of
from lscnet_jax.tasks.familiarity import Neighbourhood
from lscnet_jax.tasks.ranking import average_precisions
from lscnet_jax.tasks.thresholds import best_thresholds

RULE = DecisionRule.untuned("multi", ["a", "b"], 1.0, True)


def cells_of(probabilities, cell_s=0.3):
    return Cells.stored(cell_s * np.arange(1, len(probabilities) + 1), np.array(probabilities))


@given(st.integers(0, 999))
def test_ranking_scores_equal_scikit_learn_and_skip_what_is_unsaid(seed):
    rng = np.random.default_rng(seed)
    truth, scores = rng.integers(-1, 2, (60, 3)), rng.random((60, 3)).round(1)
    found, said, counts = (
        multi.score(scores, scores > 0.5, truth, "abc"),
        truth >= 0,
        rng.integers(1, 4, 60),
    )
    columns = [(truth[said[:, i], i], scores[said[:, i], i], counts[said[:, i]]) for i in range(3)]
    expected = np.mean([reference.average_precision_score(*each[:2]) for each in columns])
    assert found["mean_average_precision"] == pytest.approx(expected)
    assert found["auc_micro"] == pytest.approx(reference.roc_auc_score(truth[said], scores[said]))
    assert found["macro_f1"] == pytest.approx(
        np.mean([reference.f1_score(t, s > 0.5) for t, s, _ in columns])
    )
    weighted = [reference.average_precision_score(t, s, sample_weight=w) for t, s, w in columns]
    assert average_precisions(scores, truth, counts) == pytest.approx(weighted)


def test_a_threshold_follows_many_examples_and_stays_put_without_any():
    scores = np.random.default_rng(0).random((2000, 3))
    truth = (scores > [[0.2, 0.8, 2]]).astype(np.int8)
    assert best_thresholds(scores, truth, [0.5, 0.5, 0.6]) == pytest.approx(
        [0.2, 0.8, 0.6], abs=0.03
    )


def test_events_overlap_and_bridge_short_gaps_only():
    cells = cells_of([[0.9, 0], [0.1, 0.6], [0.7, 0.6], [0, 0], [0, 0], [0.8, 0]])
    expected = [(0, 0.9, "a", 0.9), (0.3, 0.9, "b", 0.6), (1.5, 1.8, "a", 0.8)]
    assert events_of(RULE, "ab", cells) == expected


@given(
    arrays(float, (30, 2), elements=st.sampled_from([0.1, 0.6, 0.9])),
    st.sets(st.integers(0, 30)),
    st.floats(0, 1),
)
def test_events_do_not_depend_on_how_cells_arrive(probabilities, cuts, gap_s):
    rule, cells = dataclasses.replace(RULE, bridged_gap_s=gap_s), cells_of(probabilities)
    finder, parts = (
        EventFinder(rule, "ab"),
        zip(*(np.split(each, sorted(cuts)) for each in cells), strict=True),
    )
    found = [event for part in parts for event in finder.push(Cells(*part))]
    assert sorted(found + finder.close()) == events_of(rule, "ab", cells)


@given(
    arrays(float, (25, 2), elements=st.sampled_from([0.1, 0.9])), st.sampled_from([0.25, 0.37, 1.5])
)
def test_the_seconds_that_tune_thresholds_are_those_that_are_scored(probabilities, cell_s):
    heard = Heard(
        cells_of(probabilities, cell_s), [Annotation(0.5, 3, "a"), Annotation(2.2, 2.4, "b")]
    )
    scores, truth = heard.by_second("ab")
    scored = score_heard([heard], [dataclasses.replace(RULE, bridged_gap_s=0)], "ab")["micro"][
        "segment"
    ]
    assert (scored["f1"] or 0) == pytest.approx(
        reference.f1_score(truth.ravel(), scores.ravel() >= 0.5)
    )


def test_a_long_timeline_keeps_few_rows_and_every_peak(monkeypatch):
    monkeypatch.setattr(timelines, "_MOST_ROWS", 50)
    probabilities = np.full((1000, 2), 0.1)
    probabilities[333, 1] = 0.9
    maker = timelines.TimelineMaker(RULE, ["a", "b"])
    for part in zip(*(np.split(each, 100) for each in cells_of(probabilities)), strict=True):
        maker.add(Cells(*part))
    timeline = maker.timeline(None)
    row = timeline.probabilities[:, 1].argmax()
    assert len(timeline.peak_db) <= 50 and timeline.edges_s[row] <= 100 < timeline.edges_s[row + 1]
    assert timeline.events == [(99.9, 100.2, "b", 0.9)] and timeline.edges_s[-1] == 300


def test_distance_is_to_the_three_nearest_by_cosine():
    known, new = np.random.default_rng(0).normal(1, size=(2, 20, 8))
    distances = reference.pairwise.cosine_distances(new - known.mean(0), known - known.mean(0))
    expected = np.sort(distances)[:, :3].mean(axis=1)
    np.testing.assert_allclose(Neighbourhood([known]).distances(new[:, None]), expected, atol=1e-6)
