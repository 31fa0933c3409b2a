import importlib.util
import math
import sys
import types
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lscnet_jax.datasets.clips import Annotation
from lscnet_jax.errors import DataError
from lscnet_jax.evaluation.event_scores import score_events

LENGTHS_S = {"a": 4.0, "b": 2.5}
# On a grid of 0.1 s, many pairs lie exactly on a collar or on a segment's edge.
EVENT = st.builds(
    lambda start, length, label: Annotation(start / 10, (start + length) / 10, label),
    st.integers(0, 24),
    st.integers(1, 4) | st.integers(18, 24),
    st.sampled_from("xy"),
)
EVENTS = st.fixed_dictionaries({name: st.lists(EVENT, max_size=9) for name in LENGTHS_S})


@pytest.fixture(scope="module")
def sed_eval():
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        # Its dcase_util imports this module, which setuptools has dropped, and scores without it.
        if "pkg_resources" not in sys.modules and not importlib.util.find_spec("pkg_resources"):
            patch.setitem(sys.modules, "pkg_resources", types.ModuleType("pkg_resources"))
        return pytest.importorskip("sed_eval.sound_event")


def listed(events):
    return [{"onset": e.start_s, "offset": e.end_s, "event_label": e.label} for e in events]


def assert_agree(ours, theirs):
    for name, their_name in (("precision",) * 2, ("recall",) * 2, ("f1", "f_measure")):
        value = theirs["f_measure"][their_name]
        assert not ours[name] if math.isnan(value) else ours[name] == pytest.approx(value)
    if ours["recall"] is not None:
        assert ours["error_rate"] == pytest.approx(theirs["error_rate"]["error_rate"])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(EVENTS, EVENTS)
def test_scores_agree_with_sed_eval(sed_eval, reference, estimated):
    segments = sed_eval.SegmentBasedMetrics(["x", "y"], time_resolution=1.0)
    events = sed_eval.EventBasedMetrics(["x", "y"], t_collar=0.2, percentage_of_length=0.2)
    for name, length_s in LENGTHS_S.items():
        segments.evaluate(listed(reference[name]), listed(estimated[name]), length_s)
        events.evaluate(listed(reference[name]), listed(estimated[name]))
    scores = score_events(reference, estimated, LENGTHS_S)
    for kind, metrics in (("segment", segments), ("event", events)):
        assert_agree(scores["micro"][kind], metrics.results_overall_metrics())
        for label, own in scores["classes"].items():
            assert_agree(own[kind], metrics.results_class_wise_metrics()[label])


@given(EVENTS, EVENTS)
def test_found_events_and_false_alarms_are_counted_by_overlap(reference, estimated):
    def overlapped(events, others):
        return [
            any(o.label == e.label and o.start_s < e.end_s and e.start_s < o.end_s for o in own)
            for name, own in others.items()
            for e in events[name]
        ]

    scores = score_events(reference, estimated, LENGTHS_S)["micro"]
    false_alarms = overlapped(estimated, reference).count(False)
    assert scores["found"] == sum(overlapped(reference, estimated))
    assert scores["false_alarms_per_hour"] == pytest.approx(false_alarms * 3600 / 6.5)


def test_matching_is_optimal_and_a_wrong_class_is_one_error():
    reference = [Annotation(1.1, 2, "x"), Annotation(0.8, 2, "x"), Annotation(5, 6, "x")]
    estimated = [Annotation(0.95, 2, "x"), Annotation(1.25, 2, "x"), Annotation(5, 6, "y")]
    scores = score_events({"a": reference}, {"a": estimated}, {"a": 1800, "empty": 1800})
    assert scores["micro"]["event"] == pytest.approx(
        {"precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3, "error_rate": 1 / 3}
    )
    assert scores["classes"]["y"]["event"]["recall"] is None
    assert scores["classes"]["y"]["false_alarms_per_hour"] == 1


def test_a_point_is_found_by_the_event_around_it():
    points = {"a": [Annotation(1, 1, "x"), Annotation(3, 3, "x")]}
    scores = score_events(points, {"a": [Annotation(1, 2, "x")]}, {"a": 4})["micro"]
    assert (scores["found"], scores["false_alarms"]) == (1, 0)


def test_events_need_their_recording_s_length():
    with pytest.raises(DataError, match="no length: b"):
        score_events({"b": []}, {}, {"a": 1})


def test_100_000_events_are_scored():
    reference = [Annotation(s, s + 0.5, "xy"[s % 2]) for s in range(100_000)]
    late_s = np.tile([0.1, 0.1, 0.3, 0.3], 25_000).tolist()
    estimated = [e._replace(start_s=e.start_s + s) for e, s in zip(reference, late_s, strict=True)]
    scores = score_events({"a": reference}, {"a": estimated}, {"a": 100_000})["micro"]
    assert (scores["event"]["f1"], scores["segment"]["f1"], scores["found"]) == (0.5, 1, 100_000)
