import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from lscnet_jax import Config, ablate, evaluate, prepare
from lscnet_jax.errors import ConfigError, DataError, StoreError
from lscnet_jax.studies import jobs
from lscnet_jax.studies.noise import Backgrounds, at_ratio
from lscnet_jax.studies.plans import STUDIES, load_study
from lscnet_jax.system.workers import cores
from tests.support import RATE, TINY, read_csv, snapshot, sound, write, write_classes
from tests.torch_files import save, state_dict

VARIANTS = {
    "normal": {},
    "frozen <b>": {"train.learning_rate": 1e-8},
    "again": {"train": {"epochs": 5}},
}


def test_a_study_compares_variants_and_takes_new_seeds_without_redoing_old_ones(sounds, tmp_path):
    (tmp_path / "mine.py").write_text(f"def get_config():\n    return {{'variants': {VARIANTS}}}")
    options = {"data": sounds, "config": TINY, "workdir": "w", "folds": [1, 2]}
    plan = ablate("mine.py", dry_run=True, **options)["runs"]
    assert [run["folds_left"] for run in plan] == [["1", "2"]] * 3 and plan[0]["seconds"] > 0
    assert not (tmp_path / "w").exists()

    ablate("mine.py", **options)
    done = snapshot("w/runs")
    normal, frozen, again = ablate("mine.py", seeds=2, **options)["variants"]
    assert done.items() < snapshot("w/runs").items() and len(list(tmp_path.glob("w/runs/*"))) == 4
    assert normal["accuracy"] > 0.9 and len(normal["seed_accuracies"]) == 2
    assert frozen["verdict"] == "worse"
    assert frozen["difference"] == pytest.approx(frozen["accuracy"] - normal["accuracy"])
    assert (again["verdict"], again["interval"]) == ("within noise", [0, 0])

    stored = json.loads((tmp_path / "w/study.json").read_text())["variants"]
    assert (
        [each["name"] for each in stored]
        == [row["name"] for row in read_csv("w/study.csv")]
        == list(VARIANTS)
    )
    for kind in ("html", "md", "tex"):
        text = (tmp_path / f"w/study.{kind}").read_text()
        assert "within noise" in text and "frozen" in text and " <b>" not in text
    assert (tmp_path / "w/study.html").read_text().count("Confusion matrix") == len(VARIANTS)
    with pytest.raises(StoreError, match="another study"):
        ablate({"variants": VARIANTS}, **options)


def test_studies_share_equal_runs_and_each_stays_whole(sounds, monkeypatch):
    first = ablate({"variants": {"a": {}}}, sounds, TINY, workdir="one", folds=1)
    monkeypatch.delattr(jobs, "Trainer")
    study = {"variants": {"b": {"features.power": 3}}}  # Mel features do not use it.
    assert not ablate(study, sounds, TINY, workdir="two", folds=1, dry_run=True)["runs"][0][
        "folds_left"
    ]
    [variant] = ablate(study, sounds, TINY, workdir="two", folds=1)["variants"]
    shutil.rmtree("one")
    assert evaluate(Path("two", variant["runs"][0]))["accuracy"] == first["variants"][0]["accuracy"]


def test_a_study_compares_a_start_with_none(workdir):
    write_classes(Path("new"), 10, first_seed=50)
    study = {"variants": {"scratch": {"init_from": None}, "tuned": {}}}
    results = ablate(study, "new", TINY, workdir="w", init_from=workdir, folds=1)
    runs = [
        json.loads(Path("w", row["runs"][0], "results.json").read_text())
        for row in results["variants"]
    ]
    assert [run["init_from"] for run in runs] == [None, "sounds (fold1)"]


def test_a_study_mends_a_damaged_run(sounds):
    options = {"data": sounds, "config": TINY, "workdir": "w", "folds": [1]}
    run = ablate({"variants": {"a": {}}}, **options)["variants"][0]["runs"][0]
    stored = Path("w", run, "folds/fold1/probabilities.safetensors")
    whole = stored.read_bytes()
    stored.write_bytes(whole[:-1])
    ablate({"variants": {"a": {}}}, **options)
    assert stored.read_bytes() == whole


def test_a_process_on_each_core_trains_the_same_runs(sounds, workdir, monkeypatch):
    monkeypatch.setattr(jobs, "_WORTH_A_PROCESS_SECONDS", 0)
    monkeypatch.setattr(jobs, "_MOST_PROCESSES", 2)
    if cores() > 1 and sys.platform == "linux":
        monkeypatch.delattr(jobs, "Trainer")
    results = ablate({"variants": {"a": {}}}, sounds, TINY, workdir="w", folds=[1], seeds=2)
    name = "folds/fold1/weights.safetensors"
    first, second = (Path("w", run, name).read_bytes() for run in results["variants"][0]["runs"])
    assert first == (workdir / name).read_bytes() != second


def test_noise_lowers_accuracy_and_the_forest_is_run(sounds, tmp_path):
    study = {"variants": {"mel": {}}, "noise_snr_db": [60, -30], "compare": True}
    hum = write("hum.wav", sound("tone", 99, seconds=2))
    for recordings, kind in ((None, "babble"), (hum, "recorded")):
        results = ablate(study, sounds, TINY, workdir="w", folds=[1], noise_from=recordings)
        scores = {(row["noise"], row["snr_db"]): row["accuracy"] for row in results["noise"]}
        for each in ("white", "pink", kind):
            assert scores[each, 60] == results["variants"][0]["accuracy"] > 0.6 > scores[each, -30]
    assert results["forest"]["accuracy"] > 0.85
    assert "| published |" in (tmp_path / "w/study.md").read_text()


def test_noise_is_added_at_the_stated_ratio():
    signal, noise = sound("tone"), sound("hiss")
    added = at_ratio(signal, noise, 10) - signal
    assert 10 * np.log10(signal.var() / added.var()) == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("burst_at_s", [0, 31.37, 59.7])
def test_real_noise_is_never_drawn_from_a_silent_stretch(burst_at_s):
    burst, recording = sound("hiss", seconds=0.3), np.zeros(60 * RATE)
    recording[round(burst_at_s * RATE) :][: len(burst)] = burst
    backgrounds, rng = Backgrounds(write("night.wav", recording)), np.random.default_rng(0)
    for _ in range(20):
        drawn = backgrounds.draw(rng, RATE, RATE)
        assert len(drawn) == RATE and drawn.any()


def test_a_short_noise_recording_is_repeated_and_a_silent_one_refused():
    hiss = sound("hiss", seconds=0.25)
    drawn = Backgrounds(write("hiss.wav", hiss)).draw(np.random.default_rng(0), RATE, RATE)
    np.testing.assert_allclose(drawn, np.tile(hiss, 4), atol=1e-4)
    with pytest.raises(DataError, match=r"nothing\.wav: it is silent"):
        Backgrounds(write("nothing.wav", np.zeros(RATE)))


def test_screening_uses_the_inner_folds(sounds):
    study = {"grid": {"train.epochs": [1]}, "shared": {"train.validation": True}}
    results = ablate(study, sounds, TINY, folds=[1])
    assert results["scored_on"] == "inner validation folds" and "fold 2 only" in results["scope"]


@pytest.mark.parametrize(("name", "count"), list(zip(STUDIES, (6, 7, 9, 5, 5, 1, 3), strict=True)))
def test_the_built_in_studies_have_distinct_variants(name, count):
    weights = save("a.pt", state_dict(0.1)) if name == "start" else None
    assert (
        len(
            {each.config for each in load_study(name, Config(), init_from=weights).recipes.values()}
        )
        == count
    )


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        ({"variants": {"a": {}, "b": {"model.dept": 13}}}, "variant b: .*model.depth"),
        ({"grid": {"model.depth": [13, 14]}}, "6n"),
        ({"grid": {"train.seed": list(range(999))}}, "limit"),
        ({"variant": {}}, "Did you mean variants"),
        ({"variants": {"a": {}}, "baseline": "b"}, "baseline"),
        ("featurs", "Did you mean features"),
    ],
)
def test_a_study_is_validated_before_any_work(study, cause):
    with pytest.raises(ConfigError, match=cause):
        ablate(study, "no-such-data")


@pytest.mark.parametrize("study", ["features", "noise"])
def test_a_study_that_needs_the_audio_says_so(sounds, study):
    with pytest.raises(ConfigError, match="needs the audio"):
        ablate(study, prepare(sounds, TINY).folder, TINY)
