import shutil

import numpy as np
import pytest
import soxr

from lscnet_jax import Classifier
from lscnet_jax.errors import AudioError, ConfigError
from tests.support import CLASSES, RATE, read_csv, sound, write


@pytest.fixture(scope="module")
def classifier(workdir):
    return Classifier.load(workdir)


def values(predictions):
    return np.array([list(each.probabilities.values()) for each in predictions])


@pytest.mark.accelerator
def test_a_file_gets_its_shards_probabilities_alone_or_in_a_batch(workdir, sounds):
    rows = [row for row in read_csv(workdir / "predictions.csv") if row["fold"] == "3"]
    stored = [[float(row[f"p({name})"]) for name in CLASSES] for row in rows]
    classifier, files = Classifier.load(workdir, fold=3), [sounds / row["clip"] for row in rows]
    np.testing.assert_allclose(values(classifier.predict(files)), stored, atol=1e-5)
    np.testing.assert_allclose([values(classifier.predict(f))[0] for f in files], stored, atol=1e-5)


@pytest.mark.parametrize("label", CLASSES)
def test_the_label_is_the_same_at_any_rate_and_from_an_array(classifier, label):
    for rate in (22050, 44100, 96000):
        audio = soxr.resample(sound(label, 99), RATE, rate)
        [from_file] = classifier.predict(write("clip.wav", audio, rate, subtype="FLOAT"))
        [from_array] = classifier.predict(audio, sample_rate_hz=rate)
        assert from_file.label == label and from_file.probabilities == from_array.probabilities


def test_silence_clipping_brevity_and_ultrasound(classifier):
    clips = [
        np.zeros(4000),
        np.clip(sound("hiss") * 9, -1, 1),
        sound("tone", seconds=0.05),
        np.ones(1),
    ]
    silent, *rest = classifier.predict(clips, sample_rate_hz=RATE, closed_set=True)
    assert silent.label == "silence" and max(silent.probabilities.values()) == pytest.approx(1 / 3)
    assert all(each.label in CLASSES for each in rest)
    np.testing.assert_allclose(values(rest).sum(axis=1), 1)
    [bat] = classifier.predict(np.sin(np.arange(50000)), sample_rate_hz=250_000)
    assert "features.sample_rate_hz" in bat.error
    with pytest.raises(ConfigError, match="sample_rate_hz"):
        classifier.predict(sound("tone"))


def test_a_bad_file_does_not_disturb_the_others(classifier, tmp_path):
    good = [write(f"in/{name}.wav", sound("tone", 99)) for name in "ad"]
    write("in/b.wav", np.concatenate([sound("hiss", seconds=25), [np.nan]]), subtype="FLOAT")
    (tmp_path / "in/c.wav").touch()
    a, b, c, d = classifier.predict("in")
    assert "NaN" in b.error and "empty" in c.error and not b.probabilities
    np.testing.assert_allclose(values([a, d]), values(classifier.predict(good)), atol=1e-6)


def test_a_timeline_finds_events_and_nothing_in_silence(classifier):
    quiet = np.zeros(2 * RATE, np.float32)
    audio = np.concatenate([quiet, sound("tone", 99, 3), quiet, sound("hiss", 99, 2)])
    timeline = classifier.timeline(audio, sample_rate_hz=RATE)
    long = [event for event in timeline.events if event.end_s - event.start_s > 0.5]
    assert [event.label for event in long] == ["tone", "hiss"]
    np.testing.assert_allclose([event[:2] for event in long], [(2, 5), (7, 9)], atol=0.3)
    assert not any(e.start_s < 1.7 or 5.3 < e.end_s < 6.7 for e in timeline.events)
    assert not classifier.timeline(quiet, sample_rate_hz=RATE, threshold=0).events
    with pytest.raises(AudioError, match="no such file"):
        classifier.timeline("absent.wav")


def test_embeddings_are_nearest_within_a_class(classifier, sounds):
    paths, vectors, errors = classifier.embed([sounds, "absent.wav"])
    assert len(paths) == 45 and list(errors) == ["absent.wav"]
    distances = np.linalg.norm(vectors[:, None] - vectors[None], axis=-1) + 1e9 * np.eye(45)
    assert (distances.argmin(axis=1) // 15 == np.arange(45) // 15).all()


def test_the_bundled_model_is_small_credited_and_announces_itself(caplog, tmp_path):
    from importlib.resources import files

    classifier = Classifier.load()
    assert len(classifier.classes) == 10 and all(name in caplog.text for name in classifier.classes)
    assert "bundled" in caplog.text and "Piczak" in classifier.model.card.credit
    copy = shutil.copytree(str(files("lscnet_jax") / "bundled"), tmp_path / "copy")
    assert sum(path.stat().st_size for path in copy.iterdir()) < 2_000_000
