import json
import shutil

import numpy as np
import pytest

from lscnet_jax import Classifier, evaluate, export, prepare, train
from lscnet_jax.config.presets import load_config, settings_given
from lscnet_jax.errors import ConfigError, DataError, StoreError
from lscnet_jax.reporting.summaries import describe
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.system.files import as_path
from lscnet_jax.training.recipes import Recipe
from lscnet_jax.training.starts import StartingModel
from lscnet_jax.training.step import compile_steps
from tests import support
from tests.support import CLASSES, TINY, probabilities, read_csv, snapshot, sound, write


def weights(workdir, fold="fold1"):
    from safetensors.numpy import load_file

    arrays = load_file(f"{workdir}/folds/{fold}/weights.safetensors")
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)])


@pytest.mark.accelerator
def test_a_cross_validation_scores_every_clip_once(workdir, sounds):
    results, rows = (
        json.loads((workdir / "results.json").read_text()),
        read_csv(workdir / "predictions.csv"),
    )
    assert results["complete"] and results["accuracy"] > 0.9 and "split by file" in results["scope"]
    assert sorted(r["clip"] for r in rows) == sorted(
        str(p.relative_to(sounds)) for p in sounds.glob("*/*")
    )
    for fold, own in results["folds"].items():
        hits = [row["label"] == row["predicted"] for row in rows if row["fold"] == fold]
        assert (own["clips"], own["accuracy"]) == (len(hits), np.mean(hits))
    assert results["parameters"] > 1000 and results["devices"]["count"] >= 1
    assert len(list(workdir.glob("tensorboard/fold*/events.out.tfevents.*"))) >= 5


@pytest.mark.accelerator
def test_evaluate_reproduces_the_results_from_the_checkpoints_alone(own_workdir):
    for path in own_workdir.glob("folds/*/weights.safetensors"):
        path.unlink()
    assert evaluate(own_workdir) == json.loads((own_workdir / "results.json").read_text())


def test_some_folds_are_never_shown_as_the_whole_and_all_share_one_compilation(workdir, sounds):
    part = train(sounds, TINY, workdir="w", folds=[2])
    assert not part["complete"] and list(part["folds"]) == ["2"]
    assert "fold 2 only, of 5" in part["scope"] and "not a full cross-validation" in describe(part)
    misses = compile_steps.cache_info().misses
    assert train(sounds, TINY, workdir="w")["complete"]
    assert compile_steps.cache_info().misses == misses
    np.testing.assert_array_equal(probabilities("w"), probabilities(workdir))


def test_other_settings_or_data_are_refused_by_field(own_workdir, own_sounds):
    before = snapshot(own_workdir)
    with pytest.raises(StoreError, match=r"train\.epochs is 5 there and 6 here"):
        train(own_sounds, TINY, overrides={"train.epochs": 6}, workdir=own_workdir)
    write(own_sounds / "tone/tone00.wav", sound("tone", 99))
    with pytest.raises(StoreError, match=r"1 clip changed in audio \(tone/tone00\.wav\)"):
        train(own_sounds, TINY, workdir=own_workdir)
    assert snapshot(own_workdir) == before


def test_the_test_fold_has_no_part_in_training(own_sounds):
    rows = [f"{c}/{c}{i:02}.wav,{c},{i % 3 + 1}" for c in CLASSES for i in range(15)]
    (table := own_sounds / "t.csv").write_text("path,label,fold\n" + "\n".join(rows))
    train(table, TINY, workdir="a", folds=[1])
    write(own_sounds / "tone/tone00.wav", sound("hiss", 99, seconds=3) / 50)
    train(table, TINY, workdir="b", folds=[1])
    np.testing.assert_array_equal(weights("a"), weights("b"))


def test_shuffled_labels_score_at_chance(tmp_path):
    for seed in range(150):
        label = np.random.default_rng(seed).choice(CLASSES)
        write(tmp_path / f"data/{CLASSES[seed % 3]}/{seed}.wav", sound(label, seed, 0.3))
    assert train(tmp_path / "data", TINY)["accuracy"] == pytest.approx(1 / 3, abs=0.12)


def test_clips_from_a_twentieth_of_a_second_to_half_an_hour_train_together(own_sounds):
    write(own_sounds / "tone/brief.wav", sound("tone", 99, seconds=0.05))
    write(own_sounds / "hiss/long.wav", sound("hiss", 99, seconds=1800))
    folds = {e.id: e.fold for e in prepare(own_sounds, TINY).catalog.entries}
    other = next(fold for fold in "123" if fold != folds["hiss/long.wav"])
    results = train(own_sounds, TINY, workdir="w", folds=[folds["hiss/long.wav"], other])
    assert results["accuracy"] > 0.85
    assert {r["clip"]: r["predicted"] for r in read_csv("w/predictions.csv")}[
        "hiss/long.wav"
    ] == "hiss"


def test_shards_train_without_the_audio_and_streaming_changes_nothing(workdir, own_sounds):
    prepare(own_sounds, TINY, out="made")
    shutil.rmtree(own_sounds)
    train(
        shutil.move("made", "moved"),
        TINY,
        overrides={"runtime.memory_budget_mb": 0},
        workdir="w",
        folds=[1],
    )
    run = Run.open(as_path("w"))
    assert run.outcome(run.split("1")).facts().streamed
    np.testing.assert_array_equal(weights("w"), weights(workdir))


def test_leaks_in_given_folds_and_missing_official_clips_are_reported(tmp_path):
    for i, (folder, label) in enumerate(
        [("001 - Dog bark", "tone"), ("002 - Rain", "hiss"), ("008 - Chainsaw", "clicks")]
    ):
        for fold in (1, 2):
            write(tmp_path / f"data/{folder}/{fold}-{100 + i * fold}-A.wav", sound(label, fold))
    results = train(tmp_path / "data", TINY)
    assert results["complete"] and "folds 1, 2 only, of 5" in results["scope"]
    assert results["missing"]["folds"] == ["3", "4", "5"] and results["missing"]["clips"] == {
        "1": 77,
        "2": 77,
    }
    assert ["001 - Dog bark/1-100-A.wav", "001 - Dog bark/2-100-A.wav"] in results["leaks"]


def test_a_refit_is_preferred_and_other_data_is_scored_only_by_models_that_never_saw_it(
    own_workdir, sounds, tmp_path
):
    assert len(Classifier.load(own_workdir).model.members) == 5
    assert train(sounds, TINY, workdir=own_workdir, refit=True)["refit"]
    assert [each.history.name for each in Classifier.load(own_workdir).model.members] == ["refit"]
    assert evaluate(own_workdir, sounds)["per_class"] == evaluate(own_workdir)["per_class"]

    for name, label in (("TONE", "tone"), ("whale", "hiss")):
        write(tmp_path / f"other/{name}/new.wav", sound(label, 99))
    shutil.copy(sounds / "tone/tone03.wav", tmp_path / "other/TONE/old.wav")

    results = evaluate(export(own_workdir, "bundle"), "other")
    assert (results["clips"], results["accuracy"]) == (1, 1)
    assert (results["trained_on"], results["unknown_classes"]) == (["TONE/old.wav"], {"whale": 1})
    with pytest.raises(DataError, match="trained on the recordings of all"):
        evaluate("bundle", sounds)


@pytest.mark.parametrize(
    ("config", "overrides", "frames"),
    [
        (None, {}, 16),
        ("best", {}, 16),
        ("best", {"train.window_frames": 24}, 24),
        ({"train.window_frames": 32}, {}, 32),
    ],
)
def test_fine_tuning_keeps_the_starts_window_unless_one_is_chosen(
    workdir, config, overrides, frames
):
    settings, given = load_config(config, overrides), settings_given(config, overrides)
    recipe = Recipe.of(settings, given, overrides, StartingModel.load(workdir))
    run = recipe.run_on(Shards.open(as_path(Run.open(as_path(workdir)).shards_folder)), "w")
    assert run.window_frames == frames


def test_fine_tuning_starts_from_the_model_and_refuses_a_score_on_clips_it_saw(
    workdir, sounds, tmp_path
):
    with pytest.raises(DataError, match="starting model was trained on"):
        train(sounds, TINY, init_from=workdir)
    with pytest.raises(ConfigError, match=r"model\.width"):
        train(sounds, TINY, overrides={"model.width": 1}, init_from=workdir)
    support.write_classes(tmp_path / "new", 5, first_seed=50)
    train(
        "new",
        TINY,
        overrides={"train.learning_rate": 1e-8},
        init_from=workdir,
        workdir="w",
        folds=[],
    )
    [tuned], start = Classifier.load("w").model.members, Classifier.load(workdir).model.members[0]
    ours, theirs = tuned.variables["params"], start.variables["params"]
    np.testing.assert_allclose(
        ours["body"]["fuse"]["kernel"], theirs["body"]["fuse"]["kernel"], atol=1e-5
    )
    assert np.abs(ours["head"]["kernel"] - theirs["head"]["kernel"]).max() > 0.1
    assert set(tuned.history.trained_on) > set(start.history.trained_on)
    warning = "the score is too high"
    assert warning in (workdir / "report.html").read_text()
    assert warning not in (tmp_path / "w/report.html").read_text()


@pytest.mark.accelerator
def test_folds_side_by_side_equal_folds_in_turn(own_sounds):
    write(own_sounds / "tone/long.wav", sound("tone", 99, seconds=5))  # Folds of unequal length.
    settings = {"train.epochs": 1, "train.learning_rate": 1e-4}
    train(own_sounds, TINY, overrides=settings, workdir="a")
    train(own_sounds, TINY, overrides=settings | {"runtime.side_by_side": 3}, workdir="b")
    np.testing.assert_allclose(probabilities("a"), probabilities("b"), atol=5e-3)


@pytest.mark.accelerator
def test_bfloat16_learns_with_float32_weights(sounds):
    results = train(sounds, TINY, overrides={"train.precision": "bfloat16"}, workdir="w", folds=[1])
    assert results["precision"] == "bfloat16" and results["accuracy"] > 0.85
    assert weights("w").dtype == np.float32


@pytest.mark.accelerator
def test_whole_clips_with_an_inner_fold_and_mixup(sounds):
    settings = {"train.window_frames": 0, "train.validation": True, "augment.mixing": "mixup"}
    settings |= {"train.epochs": 10}
    results = train(sounds, TINY, overrides=settings, folds=[1])
    assert results["accuracy"] > 0.85 and results["validation_accuracy"] > 0.85


def test_data_that_cannot_be_cross_validated_is_refused(own_sounds):
    with pytest.raises(ConfigError, match="no fold 9"):
        train(own_sounds, TINY, folds=[9])
    with pytest.raises(DataError, match="one fold or group"):
        train(own_sounds, TINY, group_by=r"\.wav")
    for label in CLASSES[1:]:
        shutil.rmtree(own_sounds / label)
    with pytest.raises(DataError, match="two classes"):
        train(own_sounds, TINY)
