"""Copies, uneven folds, silence and given splits must not flatter a score."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import soxr

from lscnet_jax import Classifier, evaluate, export, prepare, train
from lscnet_jax.audio import recording
from lscnet_jax.datasets.clips import Origin
from lscnet_jax.errors import DataError
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.reporting.summaries import describe
from lscnet_jax.store.catalog import Catalog, Entry
from lscnet_jax.store.outcome import Scored
from lscnet_jax.store.run import Run
from lscnet_jax.studies import comparison
from lscnet_jax.system.files import as_path
from lscnet_jax.tasks import single
from lscnet_jax.tasks.decision import DecisionRule, Pooled
from tests.scenes import scene
from tests.support import CLASSES, RATE, TINY, probabilities, read_csv, sound, write


def write_copy(stem, samples):
    """Quieter, cut, at another rate and in Ogg."""
    return write(f"{stem}.ogg", soxr.resample(samples[1237:-400] / 4, RATE, 22050), 22050)


def write_table(path, header, rows):
    Path(path).write_text("\n".join([header, *rows]))
    return path


def folds_of(shards):
    return {entry.id: entry.fold for entry in shards.catalog.entries}


def test_copies_share_a_made_fold_under_any_features():
    for seed in range(10):
        write(f"data/{CLASSES[seed % 2]}/take{seed}.wav", scene(seed))
        write_copy(f"data/{CLASSES[seed % 2]}/other{seed}", scene(seed))
    folds = folds_of(prepare("data", TINY))
    assert len(set(folds.values())) == 5
    for name in (name for name in folds if "take" in name):
        assert folds[name] == folds[name.replace("take", "other").replace("wav", "ogg")]
    other = {"features.sample_rate_hz": 22050, "features.hop_samples": 200}
    assert folds_of(prepare("data", TINY, overrides=other)) == folds


def test_a_model_knows_copies_of_its_clips_through_a_bundle_and_fine_tuning(own_sounds):
    write(own_sounds / "clicks/knocks.wav", scene(0))
    write_copy(own_sounds / "clicks/again", scene(0))
    results = train(own_sounds, TINY, workdir="w", folds=[1], refit=True)
    assert "2 clips have copied or overlapping audio" in describe(results)
    assert "clicks/again.ogg, clicks/knocks.wav" in Path("w/report.html").read_text()
    for seed, label in enumerate(CLASSES):
        write(f"fresh/{label}/new.wav", sound(label, 90 + seed))
    shutil.copytree("fresh", "mixed")
    write("mixed/clicks/renamed.wav", scene(0)[3001:] / 2)
    assert evaluate(export("w", "bundle"), "mixed")["trained_on"] == ["clicks/renamed.wav"]
    with pytest.raises(DataError, match=r"1 test clips \(clicks/renamed\.wav\)"):
        train("mixed", TINY, init_from="bundle")
    train("fresh", TINY, init_from="bundle", workdir="tuned", folds=[])
    write("mixed/tone/unheard.wav", sound("tone", 80))
    results = evaluate("tuned", "mixed")
    assert "clicks/renamed.wav" in results["trained_on"] and results["clips"] == 1


def test_silence_ties_nothing_and_is_never_trained_on():
    dither = np.random.default_rng(0).integers(-1, 2, RATE // 2) / 32768
    rows = []
    for i in range(10):
        label, quiet = CLASSES[i % 2], dither * (i % 2)
        write(f"{i}.wav", np.concatenate([sound(label, i), quiet]))
        write(f"empty{i}.wav", quiet)
        rows += [f"{i}.wav,{label},0,0.5", f"{i}.wav,{label},0.5,1", f"empty{i}.wav,{label},,"]
    results = train(write_table("t.csv", "path,label,start,end", rows), TINY, workdir="w", folds=[])
    folds = folds_of(prepare("t.csv", TINY))
    assert len({fold for name, fold in folds.items() if "empty" in name}) == 5
    assert [list(folds.values()).count(fold) for fold in "12345"] == [6] * 5
    assert [(tie["reason"], tie["sets"]) for tie in results["ties"]] == [("same file", 10)]
    assert not results["leaks"] and "different labels" not in describe(results)
    write(f"new/{CLASSES[0]}/nothing.wav", dither * 0)
    assert evaluate("w", "new")["trained_on"] == []


def test_a_few_groups_keep_the_caution(own_sounds):
    write(own_sounds / "tone/site/extra.wav", sound("tone", 99))
    results = train(own_sounds, TINY, folds=[1])
    assert "split by group for 2% of clips" in results["scope"]
    assert results["grouped_share"] == 1 / 46 and "the score is too high" in describe(results)


def predictions(split, by_fold, labels):
    folds = [fold for fold, own in by_fold.items() for _ in own]
    entries = [
        Entry(str(i), (int(label),), fold, None, 1, str(i), "", None)
        for i, (label, fold) in enumerate(zip(labels, folds, strict=True))
    ]
    catalog = Catalog(Origin("made up"), "single", ["a", "b", "c"], split, entries, {})
    scored = {
        f: Scored(Pooled(np.array(own), np.ptp(own, axis=1) == 0)) for f, own in by_fold.items()
    }
    rule = DecisionRule.untuned("single", catalog.classes, 1, True)
    return OutOfFold(catalog, rule, scored, {fold: set(by_fold) - {fold} for fold in by_fold})


@pytest.mark.parametrize(
    ("split", "expected"),
    [("split by group", 12 / 72), ("official folds", 0.8), ("given folds", 0.8)],
)
def test_made_folds_are_scored_over_all_clips(split, expected):
    right, wrong = [0.8, 0.1, 0.1], [0.1, 0.8, 0.1]
    found = predictions(split, {"1": [wrong] * 60} | dict.fromkeys("2345", [right] * 3), [0] * 72)
    perfect = predictions(split, {f: [right] * sum(found.folds == f) for f in "12345"}, [0] * 72)
    assert found.accuracy() == pytest.approx(expected)
    assert comparison.row_of("", [perfect], [found])["difference"] == pytest.approx(1 - expected)


def test_unlearned_classes_and_silence_stay_out_of_the_temperature():
    fair = [[0.7, 0.2, 0.1], [0.2, 0.7, 0.1]] * 5
    by_fold = {"1": [*fair, *[[0.9, 0.1, 1e-6]] * 20, *[[1 / 3] * 3] * 20], "2": fair}
    found = predictions("split by file", by_fold, [0, 1] * 5 + [2] * 20 + [0] * 20 + [0, 1] * 5)
    expected = single.fit_temperature(np.array(fair * 2), np.eye(3)[[0, 1] * 10])
    assert found.rule().temperature == pytest.approx(expected) and expected < 1
    assert dataclasses.replace(found, training_folds={"1": [], "2": []}).rule().temperature == 1


def test_one_recording_a_class_leaves_the_temperature_alone():
    for label in CLASSES:
        write(f"{label}.wav", sound(label, seconds=4))
    rows = [f"{label}.wav,{label},{i / 2},{i / 2 + 0.5}" for label in CLASSES for i in range(8)]
    table = write_table("t.csv", "path,label,start,end", rows)
    train(table, TINY, workdir="w", folds=[1], refit=True)
    assert Classifier.load("w").model.rule.temperature == 1


@pytest.mark.parametrize("has_validation", [False, True], ids=["folders", "table"])
def test_a_given_split_is_a_complete_result(has_validation):
    parts = ["train"] * 9 + ["test"] * 3 + ["validation"] * 2 * has_validation
    for label in CLASSES:
        for seed, part in enumerate(parts):
            write(f"data/{part}/{label}/{label}{seed}.wav", sound(label, seed))
    write("data/train/clicks/knocks.wav", scene(0))
    write_copy("data/test/clicks/again", scene(0))
    rows = [f"{p},{p.parts[2]},{p.parts[1]}" for p in Path("data").glob("*/*/*")]
    data = write_table("t.csv", "path,label,split", rows) if has_validation else "data"

    results = train(data, TINY, workdir="w")
    assert results["complete"] and not results["unfinished_folds"] and results["clips"] == 10
    assert results["scope"].endswith("10 test clips (given split)") and results["accuracy"] >= 0.8
    assert ("validation_accuracy" in results) == has_validation
    assert [[Path(clip).stem for clip in leak] for leak in results["leaks"]] == [
        ["again", "knocks"]
    ]
    words = describe(results) + Path("w/report.html").read_text()
    assert "Leaks across the parts" in words and "cross-validation" not in words
    assert "Some folds" not in words and "mean over folds" not in words
    assert {row["fold"] for row in read_csv("w/predictions.csv")} == {"test"}
    assert evaluate("w") | {"workdir": results["workdir"]} == results

    run = Run.open(as_path("w"))
    outcome, temperature = run.outcome(run.split("test")).held_out(), 1.0
    if has_validation:
        labels = run.catalog.truth(run.catalog.in_folds(["validation"]))
        temperature = single.fit_temperature(outcome.validation.pooled.probabilities, labels)
    tempered = outcome.test.pooled.probabilities ** (1 / temperature)
    np.testing.assert_allclose(probabilities("w"), tempered / tempered.sum(1)[:, None], atol=1e-5)


def test_a_passing_read_error_is_not_remembered(own_sounds, monkeypatch):
    decode = recording.decode

    def flaky(path, *span):
        if path.endswith("tone03.wav"):
            raise OSError("the network drive is away")
        return decode(path, *span)

    with monkeypatch.context() as patch, pytest.raises(DataError, match="drive is away"):
        patch.setattr(recording, "decode", flaky)
        prepare(own_sounds, TINY)
    assert len(prepare(own_sounds, TINY).catalog.entries) == 45
