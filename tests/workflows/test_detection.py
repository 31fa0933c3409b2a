"""From examples to a scored detector, and the other tasks."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st

from lscnet_jax import Classifier, ablate, evaluate, export, train, tune
from lscnet_jax.errors import ConfigError, DataError, StoreError
from tests.support import RATE, TINY, manual_commands, read_csv, run_command, sound, write

LONGER = {"train.epochs": 50}


def hum(seconds, seed):
    """Below the tones, or a network this small could not tell a faint one from it."""
    white = np.random.default_rng(seed).normal(size=round(seconds * RATE))
    return (0.02 * np.convolve(white, np.hanning(48) / 10, "same")).astype(np.float32)


def write_street(name, seed, turns=6, first_s=1):
    """Tones and clicks on a bed. Every third turn has both at once."""
    mix, rows = hum(3 * turns, seed), ["path,start,end,label"]
    for turn in range(turns):
        start_s = 3 * turn + first_s
        for label in [["tone"], ["clicks"], ["tone", "clicks"]][turn % 3]:
            event = sound(label, 100 + seed + turn, 1) / (4 if label == "tone" else 1)
            mix[round(start_s * RATE) :][:RATE] += event
            rows.append(f"{Path(name).name}.wav,{start_s},{start_s + 1},{label}")
    write(f"{name}.wav", mix)
    Path(f"{name}.csv").write_text("\n".join(rows))


@pytest.fixture(scope="module")
def site(shared):
    folder = shared / "site"
    with FileLock(shared / "site.lock"):
        if not folder.exists():
            for seed in range(6):
                write(folder / f"examples/background/{seed}.wav", hum(0.5, seed))
                for label in ("clicks", "tone"):
                    write(folder / f"examples/{label}/{seed}.wav", sound(label, seed))
            write(folder / "site.wav", hum(14, 9))
            for seed, name in enumerate(("dev", "test")):
                write_street(folder / name, 10 * seed)
            train(folder / "examples", TINY, overrides=LONGER, workdir=folder / "run", folds=1)
    return folder


def test_the_manuals_commands_go_from_examples_to_a_scored_detector(site):
    shutil.copytree(site, ".", dirs_exist_ok=True)
    training, *others = manual_commands("detection")
    run_command([*training, "--config.train.epochs=50"])
    _, scores, raven = map(run_command, others)
    assert "8 of 8" in scores and raven.splitlines()[1].startswith("1\t")
    # Rounding alone moves so small a model between 0.78 and 1. One that is always on scores 0.
    assert evaluate("detector", "test.csv", events=True)["micro"]["event"]["f1"] > 0.5
    with pytest.raises(DataError, match="trained or tuned on"):
        evaluate("detector", "dev.csv", events=True)
    with pytest.raises(StoreError, match="already exists"):
        tune("detector", "dev.csv", "detector")


def test_clean_examples_make_a_timeline_with_overlaps_and_fine_edges(site):
    classifier = Classifier.load(site / "run")
    assert json.loads((site / "run/results.json").read_text())["task"] == "single"
    events = classifier.timeline(site / "test.wav", threshold=0.6).events
    tones = [event[:2] for event in events if event.label == "tone"]
    np.testing.assert_allclose(tones, [(1, 2), (7, 8), (10, 11), (16, 17)], atol=0.15)
    assert {event.label for event in events if event.start_s < 7.7 and event.end_s > 7.3} == {
        "tone",
        "clicks",
    }


def test_tune_keeps_to_a_rate_of_false_alarms(site):
    rows = [row for row in (site / "dev.csv").read_text().split() if not row.endswith("10,11,tone")]
    Path("dev.csv").write_text("\n".join(rows))
    shutil.copy(site / "dev.wav", ".")
    strict, lax = (
        tune(site / "run", "dev.csv", str(n), false_alarms_per_hour=n) for n in (0, 2000)
    )
    assert (
        strict["after"]["micro"]["false_alarms"]
        == 0
        < lax["after"]["micro"]["false_alarms_per_hour"]
        <= 2000
    )
    assert strict["thresholds"]["tone"] > lax["thresholds"]["tone"]


def test_tune_lowers_no_threshold_on_audio_that_the_model_was_trained_on(site):
    write("new.wav", sound("tone", 50))
    for name, path in (("heard", site / "examples/tone/5.wav"), ("new", "new.wav")):
        Path(f"{name}.csv").write_text(f"path,start,end,label\n{path},0,0.5,tone")
    train(site / "examples", TINY, workdir="w", folds=[])
    heard, new = (
        tune("w", f"{name}.csv", name, false_alarms_per_hour=1e6)["thresholds"]
        for name in ("heard", "new")
    )
    assert min(heard.values()) >= 0.93 > max(new.values())


def test_a_reviewed_table_tunes_and_says_nothing_of_other_time(site):
    rows = [f"{site}/dev.wav,{3 * turn + 1},{3 * turn + 2},tone,confirmed" for turn in (0, 2, 3)]
    Path("review.csv").write_text("\n".join(["path,start,end,label,verdict", *rows]))
    assert tune(site / "run", "review.csv", "tuned")["thresholds"]["clicks"] == pytest.approx(0.93)
    with pytest.raises(ConfigError, match="annotated throughout"):
        tune(site / "run", "review.csv", "other", false_alarms_per_hour=1)


@pytest.mark.parametrize("model", ["timed", "softmax"])
@settings(max_examples=8)
@given(
    seconds=st.floats(0.01, 9),
    cuts=st.lists(st.floats(0, 1), max_size=30),
    rate=st.sampled_from([RATE, 11025]),
)
def test_a_stream_gives_the_timelines_events_however_it_is_cut(
    site, workdir, model, seconds, cuts, rate
):
    classifier = Classifier.load(site / "run" if model == "timed" else workdir, fold=1)
    samples = soundfile.read(site / "test.wav", round(seconds * rate), dtype="int16")[0]
    stream = classifier.stream(rate, threshold=0.6)
    pieces = np.split(samples, sorted(round(cut * len(samples)) for cut in cuts))
    found = sorted([event for piece in pieces for event in stream.push(piece)] + stream.close())
    expected = classifier.timeline(samples, sample_rate_hz=rate, threshold=0.6).events
    assert [event[:3] for event in found] == [event[:3] for event in expected]
    np.testing.assert_allclose(
        [e.probability for e in found], [e.probability for e in expected], atol=1e-4
    )


def test_a_stream_announces_an_event_within_a_window_and_a_half(site):
    classifier, samples = Classifier.load(site / "run"), soundfile.read(site / "test.wav")[0]
    stream, heard = classifier.stream(RATE, threshold=0.6), 0
    while not stream.open_events:
        stream.push(samples[heard : (heard := heard + 40)])
    assert 1 < heard / RATE < 1 + 1.5 * classifier.model.blueprint.window_s


def test_a_timed_model_exports_its_probabilities_and_timeline(site):
    samples = soundfile.read(site / "test.wav", 2 * RATE, dtype="float32")[0]
    session = onnxruntime.InferenceSession(export(site / "run", "m.onnx", all_outputs=True))
    probabilities, timeline, _ = session.run(None, {"waveform": samples})
    classifier = Classifier.load(site / "run")
    [expected] = classifier.predict(samples, sample_rate_hz=RATE)
    np.testing.assert_allclose(probabilities, list(expected.probabilities.values()), atol=1e-3)
    first_cells = classifier.timeline(samples, sample_rate_hz=RATE).probabilities[:3]
    np.testing.assert_allclose(timeline[0, :3], first_cells, atol=1e-3)


def test_several_labels_are_learned_scored_and_compared():
    rows = ["path,labels"]
    for seed in range(40):
        labels = [name for bit, name in enumerate(("clicks", "hiss", "tone")) if seed >> bit & 1]
        write(
            f"{seed}.wav",
            sum(
                (sound(name, seed) / (3 if name == "hiss" else 1) for name in labels),
                hum(0.5, seed),
            ),
        )
        rows.append(f'{seed}.wav,"{",".join(labels)}"')
    Path("tags.csv").write_text("\n".join(rows))
    study = {"variants": {"trained": LONGER, "untrained": {"train.learning_rate": 1e-8}}}
    results = ablate(study, "tags.csv", TINY, workdir="w", folds="1,2")
    trained, untrained = results["variants"]
    assert results["metric"] == "Mean average precision" and untrained["verdict"] == "worse"
    run = Path("w", trained["runs"][0])
    scores = evaluate(run)
    assert scores["task"] == "multi" and scores["auc_micro"] > 0.85
    assert scores["mean_average_precision"] == pytest.approx(trained["accuracy"], abs=1e-3)
    assert "Precision against recall" in (run / "report.html").read_text()
    both, none = Classifier.load(run).predict(["5.wav", "8.wav"], closed_set=True, threshold=0.5)
    assert (sorted(both.labels), none.labels, none.label) == (["clicks", "tone"], [], None)


def test_annotated_recordings_are_scored_out_of_fold():
    for seed in range(3):
        write_street(f"night{seed}", 10 * seed, turns=4, first_s=1.5)
        # A third class, so that the compiled step is the other tests'.
        samples = soundfile.read(f"night{seed}.wav")[0]
        samples[: RATE // 2] += sound("hiss", seed) / 3
        write(f"night{seed}.wav", samples)
        with Path(f"night{seed}.csv").open("a") as table:
            table.write(f"\nnight{seed}.wav,0,0.5,hiss")
    tables = [f"night{seed}.csv" for seed in range(3)]
    results = train(tables, TINY, overrides={"train.epochs": 70}, workdir="w")
    tones = results["events"]["classes"]["tone"]
    assert results["task"] == "events" and tones["found"] == tones["references"] == 9
    assert tones["segment"]["f1"] > 0.6 and len(read_csv("w/predictions.csv")) == 3
    assert evaluate("w")["events"] == results["events"]


def test_a_sound_unlike_the_training_data_is_unknown(workdir):
    classifier, t = Classifier.load(workdir), np.arange(2 * RATE) / RATE
    strange = np.sin(2 * np.pi * 500 * (t * 4 % 1) ** 2) / 2  # Rising sweeps.
    known, unknown = classifier.predict([sound("hiss", 99), strange], sample_rate_hz=RATE)
    assert (known.label, known.labels, unknown.label, unknown.labels) == (
        "hiss",
        ["hiss"],
        "unknown",
        [],
    )
    assert unknown.familiarity < 0.5 < known.familiarity
    [forced] = classifier.predict(strange, sample_rate_hz=RATE, closed_set=True)
    assert forced.label in classifier.classes and forced.probabilities == unknown.probabilities
