"""Running `train` again on a work folder: nothing sound is lost, and a refusal says why."""

import shutil

import numpy as np
import pytest

from lscnet_jax import Config, evaluate, train
from lscnet_jax.config import flatten
from lscnet_jax.config.history import ADDED_SETTINGS
from lscnet_jax.errors import ConfigError, StoreError
from lscnet_jax.training.loop import Trainer
from tests.support import TINY, flip_bit, probabilities, snapshot


def cut_all(folder):
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(b"")


@pytest.mark.parametrize("harm", [shutil.rmtree, cut_all])
@pytest.mark.parametrize("scores_too", [False, True])
def test_sound_final_weights_need_no_checkpoint(
    workdir, own_workdir, sounds, monkeypatch, harm, scores_too
):
    fold = own_workdir / "folds/fold1"
    harm(fold / "checkpoints")
    assert evaluate(own_workdir)["per_class"] == evaluate(workdir)["per_class"]
    if scores_too:
        flip_bit(fold / "probabilities.safetensors")
    weights = (fold / "weights.safetensors").read_bytes()
    monkeypatch.delattr(Trainer, "advance")
    train(sounds, TINY, workdir=own_workdir)
    assert (fold / "weights.safetensors").read_bytes() == weights
    np.testing.assert_array_equal(probabilities(own_workdir), probabilities(workdir))


def test_weights_that_nothing_vouches_for_are_kept_aside(own_workdir, sounds):
    fold = own_workdir / "folds/fold1"
    (fold / "outcome.json").unlink()
    shutil.copy(own_workdir / "folds/fold2/weights.safetensors", fold)
    weights = (fold / "weights.safetensors").read_bytes()
    train(sounds, TINY, workdir=own_workdir)
    assert [path.read_bytes() for path in fold.glob("replaced-*")] == [weights]


def test_corrected_labels_are_counted_and_shown(own_workdir, own_sounds):
    for name in ("tone00.wav", "tone01.wav", "tone02.wav"):
        (own_sounds / "tone" / name).rename(own_sounds / "hiss" / name)
    (own_sounds / "clicks/clicks00.wav").unlink()
    before = snapshot(own_workdir)
    message = r"3 labels changed \(tone/tone0.\.wav from tone to hiss.*1 clip removed.*--workdir"
    with pytest.raises(StoreError, match=message):
        train(own_sounds, TINY, workdir=own_workdir)
    assert snapshot(own_workdir) == before


@pytest.mark.parametrize("folds", [1, "1", np.int64(1), np.array([1]), "1, 2", range(1, 3)])
def test_folds_as_people_pass_them(own_workdir, sounds, folds):
    assert train(sounds, TINY, workdir=own_workdir, folds=folds)["complete"]
    with pytest.raises(ConfigError, match="no fold 12 "):
        train(sounds, TINY, workdir=own_workdir, folds="12")


def test_numpy_values_are_settings():
    values = {
        "train.epochs": np.int64(3),
        "train.learning_rate": np.float32(0.5),
        "model.links": np.bool_(False),
        "features.inputs": np.array(["mel", "c_msr"]),
    }
    plain = {name: value.tolist() for name, value in values.items()}
    assert repr(Config().override(values)) == repr(Config().override(plain))


def test_an_added_setting_renames_only_the_runs_that_use_it():
    added = {name: value for each in ADDED_SETTINGS.values() for name, value in each.items()}
    earlier = {k: v for k, v in flatten(Config().to_dict()).items() if k not in added}
    assert Config.stored(earlier) == Config().override(added)
    assert not added.keys() & flatten(Config.stored(earlier).identity()).keys()
    assert "model.level" in flatten(Config().identity())
