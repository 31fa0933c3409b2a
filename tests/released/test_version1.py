"""What the first release stored must open, score, resume and extend. `make.py` wrote it."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import lscnet_jax
from lscnet_jax.config import Config, flatten
from lscnet_jax.config.history import CHANGED_PRESETS
from lscnet_jax.config.presets import as_of, load_config
from lscnet_jax.errors import StoreError
from lscnet_jax.store.documents import read_document, write_document
from lscnet_jax.store.run import Run
from lscnet_jax.system import files
from tests.support import snapshot

SCORES = ("accuracy", "balanced_accuracy", "macro_f1", "clips", "per_class", "parameters")
EARLIER_BEST = {
    "model.width": 1.0,
    "train.epochs": 60,
    "train.min_steps_per_epoch": 40,
    "augment.gain_db": 12.0,
    "augment.colour_db": 5.0,
    "augment.stretch": 0.4,
    "augment.shift_bands": 5.0,
    "augment.mix_probability": 1.0,
}


@pytest.fixture
def answers():
    with tarfile.open(Path(__file__).with_name("version1.tar.xz")) as archive:
        archive.extractall(filter="data")
    return json.loads(Path("answers.json").read_text())


def assert_predicts(model, expected, atol=1e-5):
    found = {each.path: each.probabilities for each in lscnet_jax.predict("new", model)}
    assert list(found) == list(expected)
    for path, probabilities in expected.items():
        assert found[path] == pytest.approx(probabilities, abs=atol)


def trained_files(folder):
    return {k: v for k, v in snapshot(folder).items() if k.endswith(".safetensors")}


def test_a_run_and_a_bundle_give_their_answers(answers):
    assert_predicts("finished", answers["predictions"]["finished"])
    assert_predicts("bundle", answers["predictions"]["bundle"])
    assert_predicts(lscnet_jax.export("bundle", "again"), answers["predictions"]["bundle"])
    vectors = lscnet_jax.Classifier.load("bundle").embed("new").vectors
    np.testing.assert_allclose(vectors, answers["embeddings"], atol=1e-4)


def test_a_bundle_scores_other_data_and_still_knows_its_own(answers):
    results = lscnet_jax.evaluate("bundle", "new")
    assert results["per_class"] == answers["other_data"]["per_class"]
    assert lscnet_jax.evaluate("bundle", "shards")["per_class"] == answers["results"]["per_class"]


@pytest.mark.parametrize("data", ["sounds", "shards"])
def test_a_finished_run_keeps_its_scores_and_takes_a_refit(answers, data):
    before = trained_files("finished")
    results = lscnet_jax.train(data, answers["settings"], workdir="finished", refit=True)
    assert before.items() < trained_files("finished").items()
    for found in (results, lscnet_jax.evaluate("finished")):
        assert {k: found[k] for k in SCORES} == {k: answers["results"][k] for k in SCORES}
    # Forty steps of training amplify the rounding of another processor.
    assert_predicts("finished", answers["predictions"]["extended"], atol=0.05)


def test_the_same_command_resumes_an_interrupted_run_in_its_default_folder(answers, caplog):
    [folder] = Path("runs").iterdir()
    caplog.set_level("INFO", "lscnet_jax")
    for _ in range(2):  # The second time, today's release has written run.json.
        results = lscnet_jax.train("sounds", answers["settings"], folds=[1])
        assert list(Path("runs").iterdir()) == [folder] and list(results["folds"]) == ["1"]
    assert f"Resuming fold1 at step {answers['interrupted_at_step']}" in caplog.text
    assert "An earlier release began" in caplog.text
    name = "folds/fold1/probabilities.safetensors"
    resumed, unbroken = (
        load_file(folder / name)["test.probabilities"],
        load_file(f"finished/{name}")["test"],
    )
    np.testing.assert_allclose(resumed, unbroken, atol=2e-3)


@pytest.fixture
def best_as_stored(answers, monkeypatch):
    """Overrides that make the earlier `best` the stored runs' recipe. Today's has another hop."""
    stored = flatten(Run.open(files.as_path("finished")).config.to_dict())
    overrides = {name: stored[name] for name in [*EARLIER_BEST, *answers["settings"]]}
    earlier = CHANGED_PRESETS["best"][2]
    monkeypatch.setitem(earlier, "features.hop_samples", overrides.pop("features.hop_samples"))
    return overrides


def test_best_has_its_earlier_recipe_at_the_earlier_version():
    assert as_of(load_config("best"), 1, ()) == Config.stored(EARLIER_BEST)
    own_file = load_config("best", {"train.window_frames": 48})
    assert as_of(own_file, 1, ()) == Config.stored(EARLIER_BEST | {"train.window_frames": 48})


def test_a_run_of_best_goes_on_from_its_shards(answers, best_as_stored):
    results = lscnet_jax.train("shards", "best", overrides=best_as_stored, workdir="finished")
    assert results["per_class"] == answers["results"]["per_class"]


def test_a_study_of_best_goes_on_from_its_shards(answers, best_as_stored):
    plan = {"variants": answers["plan"]["variants"]}
    results = lscnet_jax.ablate(
        plan, "shards", "best", overrides=best_as_stored, workdir="study", folds=[1]
    )
    assert results["variants"] == answers["study"]["variants"]


def test_shards_of_todays_best_begin_a_run_beside_the_earlier_one(best_as_stored):
    earlier = next(Path("runs").iterdir()).rename("runs/sounds-best-000000")
    before = snapshot(earlier)
    lscnet_jax.prepare("sounds", "best", overrides=best_as_stored, out="finer")
    results = lscnet_jax.train("finer", "best", overrides=best_as_stored, folds=[1])
    assert Run.open(files.as_path(results["workdir"])).config.model.bodies == 2
    assert snapshot(earlier) == before


def test_a_newer_setting_that_the_user_chooses_makes_another_run(answers):
    with pytest.raises(StoreError, match=r"model\.level is 'absolute' there and 'relative' here"):
        overrides = {"model.level": "relative"}
        lscnet_jax.train("sounds", answers["settings"], overrides=overrides, workdir="finished")


def test_shards_train_a_model_under_todays_defaults(answers):
    before = snapshot("shards")
    assert lscnet_jax.train("shards", answers["settings"], workdir="w", folds=[1])["accuracy"] > 0.8
    assert snapshot("shards") == before


def test_a_study_keeps_its_runs_and_takes_another_fold(answers):
    before, runs = trained_files("study"), sorted(Path("study/runs").iterdir())
    arguments = (answers["plan"], "sounds", answers["settings"])
    results = lscnet_jax.ablate(*arguments, workdir="study", folds=[1])
    assert trained_files("study") == before
    for key in ("variants", "noise"):
        assert results[key] == answers["study"][key]
    assert "folds 1, 2 only" in lscnet_jax.ablate(*arguments, workdir="study", folds="1,2")["scope"]
    assert sorted(Path("study/runs").iterdir()) == runs


def test_a_bundle_is_a_start_for_fine_tuning(answers):
    lscnet_jax.train("new", answers["settings"], init_from="bundle", workdir="w", folds=[])
    assert lscnet_jax.Classifier.load("w").model.blueprint.model.level == "absolute"


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("shards/shards.json", "shards"),
        ("bundle/model.json", "bundle"),
        ("finished/run.json", "run"),
    ],
)
def test_another_extractors_work_is_refused(answers, path, kind):
    path = files.as_path(path)
    write_document(path, kind, read_document(path, kind, dict) | {"extractor": 2})
    with pytest.raises(StoreError, match="version 2 of the feature extractor"):
        lscnet_jax.evaluate("finished" if kind == "run" else "bundle", "shards")
