"""The pretrained start, on a tiny EfficientAT of random weights."""

import functools
import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soxr
from filelock import FileLock

from lscnet_jax import Classifier, evaluate, export, train
from lscnet_jax.errors import ConfigError, StoreError
from lscnet_jax.inference import audioset
from lscnet_jax.inference.loading import load_model
from lscnet_jax.inference.scoring import Scorer
from lscnet_jax.training import frozen
from tests.support import RATE, probabilities, sound
from tests.torch_files import save, state_dict

SMALL = {"train.embedded_examples": 40, "train.batch_size": 8}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return save(tmp_path_factory.mktemp("weights") / "mn01.pt", state_dict(0.1))


@pytest.fixture(scope="module")
def run(shared, sounds, weights):
    with FileLock(shared / "frozen.lock"):
        train(sounds, overrides=SMALL, init_from=weights, workdir=shared / "frozen")
    return shared / "frozen"


def values(prediction):
    return list(prediction.probabilities.values())


def test_a_frozen_start_learns_and_evaluate_repeats_its_scores(run, weights):
    results = evaluate(run)
    assert results["accuracy"] > 0.85 and results["init_from"] == "AudioSet (EfficientAT mn01)"
    assert "train.window_frames=100" in results["chosen"]
    [refit], [tagger] = load_model(run).members, load_model(weights).members
    ours, theirs = (each.variables["params"]["body"]["last"]["kernel"] for each in (refit, tagger))
    np.testing.assert_array_equal(ours, theirs)


def test_predict_repeats_a_folds_rows_at_any_gain(run, sounds):
    classifier, first = (
        Classifier.load(run, fold=1),
        (run / "predictions.csv").read_text().split()[1],
    )
    [found] = classifier.predict(sounds / first.partition(",")[0])
    np.testing.assert_allclose(values(found), probabilities(run)[0], atol=1e-3)
    loud, quiet = classifier.predict(
        [sound("hiss", 99), sound("hiss", 99) / 30], sample_rate_hz=RATE
    )
    np.testing.assert_allclose(values(loud), values(quiet), atol=0.02)


def test_a_rerun_embeds_nothing_again_and_no_test_clip_reaches_a_head(
    run, sounds, weights, monkeypatch
):
    shutil.copytree(run, "w")
    shutil.rmtree("w/folds/fold2")
    monkeypatch.delattr(Scorer, "run")
    tables, table_of = [], frozen.FrozenStart._table

    def watching(start, split):
        tables.append((start, table_of(start, split)))
        return tables[-1][1]

    monkeypatch.setattr(frozen.FrozenStart, "_table", watching)
    train(sounds, overrides=SMALL, init_from=weights, workdir="w")
    np.testing.assert_array_equal(probabilities("w"), probabilities(run))
    [(start, table)] = tables
    is_tested = np.isin(start._augmented.clips, start._run.catalog.in_folds(["2"])).any(axis=1)
    assert is_tested.any() and len(table.weights) == 36 + (~is_tested).sum()


def test_a_bundle_and_onnx_agree_with_predict(run):
    clips = [soxr.resample(sound("clicks", 99, seconds), RATE, 32000) for seconds in (0.2, 1.7)]
    found = Classifier.load(export(run, "bundle")).predict(clips, sample_rate_hz=32000)
    session = onnxruntime.InferenceSession(export(run, "model.onnx", all_outputs=True))
    for samples, expected in zip(clips, found, strict=True):
        exported, _, familiarity = session.run(None, {"waveform": samples})
        np.testing.assert_allclose(exported, values(expected), atol=2e-3)
        np.testing.assert_allclose(familiarity, [expected.familiarity], atol=1e-2)


def test_the_taggers_export_agrees_with_predict_on_a_short_clip(weights):
    samples = soxr.resample(sound("clicks", 99, 0.4), RATE, 32000)
    [found] = Classifier.load(weights).predict(samples, sample_rate_hz=32000)
    [exported] = onnxruntime.InferenceSession(export(weights, "tagger.onnx")).run(
        None, {"waveform": samples}
    )
    np.testing.assert_allclose(exported, values(found), atol=1e-3)
    assert len(found.probabilities) == 527 and found.familiarity is None


def test_fine_tuning_moves_the_last_blocks_only(sounds, weights):
    settings = SMALL | {"model.tuned_blocks": 1, "train.epochs": 1, "train.min_steps_per_epoch": 1}
    results = train(sounds, overrides=settings, init_from=weights, workdir="w", folds=1)
    ours, theirs = (
        load_model(each).members[0].variables["params"]["body"] for each in ("w", weights)
    )
    np.testing.assert_array_equal(ours["stem"]["kernel"], theirs["stem"]["kernel"])
    assert (ours["last"]["kernel"] != theirs["last"]["kernel"]).any() and results["accuracy"] > 0.7


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"model.tuned_blocks": 2}, "is for --init-from"),
        ({"model.architecture": "efficientat"}, "comes with"),
    ],
)
def test_pretrained_settings_need_a_start(overrides, cause):
    with pytest.raises(ConfigError, match=cause):
        train("no-such-data", overrides=overrides)


def test_a_name_is_downloaded_checked_and_kept(weights, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=weights.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{weights.name}"
        monkeypatch.setitem(audioset.RELEASES, "efficientat", audioset.Release(url, "0" * 64))
        with pytest.raises(StoreError, match="checksum is wrong"):
            load_model("efficientat", cache="cache")
        assert not list(Path("cache").rglob("*.pt"))
        right = audioset.Release(url, hashlib.sha256(weights.read_bytes()).hexdigest())
        monkeypatch.setitem(audioset.RELEASES, "efficientat", right)
        load_model("efficientat", cache="cache")
        server.shutdown()
    assert len(load_model("efficientat", cache="cache").classes) == 527
