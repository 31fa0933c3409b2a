"""Set LSCNET_REAL_AUDIO to a folder that holds `esc10/` and `originals/` to run these."""

import os
from pathlib import Path

import pytest
import soundfile
import soxr

from lscnet_jax import Classifier, prepare
from lscnet_jax.evaluation.results import missing_from

ROOT = Path(os.environ.get("LSCNET_REAL_AUDIO", "")).resolve()
pytestmark = pytest.mark.skipif("LSCNET_REAL_AUDIO" not in os.environ, reason="needs real audio")


def test_esc10_is_whole():
    catalog = prepare(ROOT / "esc10").catalog
    assert (len(catalog.entries), len(catalog.classes), catalog.folding) == (
        400,
        10,
        "official folds",
    )
    assert not any(missing_from(catalog).values())


def test_the_bundled_model_knows_a_dog_and_gives_one_label_at_any_rate():
    classifier = Classifier.load()
    assert classifier.predict(ROOT / "originals/101415-3-0-2.wav")[0].label == "dog"
    for path in (ROOT / "originals").glob("*.wav"):
        audio, rate = soundfile.read(path)
        labels = {
            classifier.predict(soxr.resample(audio, rate, to), sample_rate_hz=to)[0].label
            for to in (22050, 44100, 96000)
        }
        assert labels == {classifier.predict(path)[0].label}
