"""The examples of docs/extending.md, and parts that are wrong."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from lscnet_jax import Classifier, ablate, evaluate, export, train
from lscnet_jax.config import parts
from lscnet_jax.errors import ConfigError, LscnetError
from lscnet_jax.models import families
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.studies import jobs
from lscnet_jax.training.fold import Fold
from tests.support import (
    RATE,
    TINY,
    manual_commands,
    manual_text,
    run_command,
    sound,
    untrained,
    write,
)

*PARTS, STUDY = re.findall(r"```python\n(.*?)```", manual_text("extending"), re.S)
OWN = {
    "model.architecture": "parts.py:ResNet",
    "features.inputs": ("mel", "parts.py:band_peaks"),
    "augment.function": "parts.py:mask_bands",
    "train.optimizer": "parts.py:clipped_adamw",
}
MORE = """
class Flat(nn.Module):
    def __call__(self, x):
        return x.sum()

class Scaled(nn.Module):
    @nn.compact
    def __call__(self, x):
        return x * self.param("gain", nn.initializers.constant(7.0), ())

class Varied(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.gelu(nn.Conv(4, (3, 2), kernel_dilation=(2, 1))(x))
        x = nn.Conv(8, (3, 3), strides=(1, 2), feature_group_count=2)(x)
        return nn.avg_pool(x, (2, 3), (2, 1), "SAME")

class Sorted(nn.Module):
    def __call__(self, x):
        return jnp.sort(x, axis=1)[:, 0]

def half(key, x):
    return x[::2]

def no_optimiser(rate):
    return rate

def whole_clip(power, config):
    return band_peaks(power / (power.max() + 1), config)
"""


@pytest.fixture(autouse=True)
def own_file(_own_folder_and_log):
    Path("parts.py").write_text("\n\n".join([*PARTS, MORE]))
    yield
    families.shapes_of.cache_clear()  # A test may have edited a part under its old name.


def forget_the_code(monkeypatch):
    monkeypatch.setattr(parts, "_parts", {})
    monkeypatch.setattr(parts, "_allowed", [])
    families.shapes_of.cache_clear()


def assert_onnx_agrees(model, file):
    samples = sound("clicks", 99, 0.9)
    [exported] = onnxruntime.InferenceSession(file).run(None, {"waveform": samples})
    [found] = Classifier.load(model).predict(samples, sample_rate_hz=RATE)
    np.testing.assert_allclose(exported, list(found.probabilities.values()), atol=1e-3)


def test_the_manuals_commands_work_and_a_stored_model_runs_no_code(sounds, monkeypatch):
    Path("my-sounds").symlink_to(sounds)
    write("new-sounds/a.wav", sound("tone", 99))
    _, labels, _ = map(run_command, manual_commands("extending"))
    assert " tone " in labels.splitlines()[1]
    assert_onnx_agrees("runs/own", "own.onnx")

    forget_the_code(monkeypatch)
    Path("parts.py").write_text(Path("parts.py").read_text() + "\nopen('ran', 'w').close()")
    with pytest.raises(ConfigError, match=r"parts\.py:\w+, and a stored model runs none.*--code"):
        Classifier.load("runs/own")
    assert not Path("ran").exists()
    assert evaluate("runs/own", code=".")["accuracy"] > 0.8

    forget_the_code(monkeypatch)
    Path("parts.py").write_text(Path("parts.py").read_text().replace("(16, 32)", "(16, 24)"))
    with pytest.raises(ConfigError, match="no longer fits the stored weights"):
        Classifier.load("runs/own", code="parts.py")


def test_a_run_of_own_parts_resumes_to_the_same_weights(sounds, monkeypatch):
    forget_the_code(monkeypatch)
    overrides = OWN | {"runtime.checkpoint_seconds": 0}
    train(sounds, TINY, overrides=overrides, workdir="whole", folds=1)
    record = Fold.record

    def failing(fold, scores):
        if fold.step == 3:
            raise KeyboardInterrupt
        return record(fold, scores)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Fold, "record", failing)
        train(sounds, TINY, overrides=overrides, workdir="cut", folds=1)
    assert Path("cut/folds/fold1/checkpoints/3").exists()
    train(sounds, TINY, overrides=OWN, workdir="cut", folds=1)
    name = "folds/fold1/weights.safetensors"
    assert Path("cut", name).read_bytes() == Path("whole", name).read_bytes()


def test_the_manuals_study_runs_in_workers(sounds, monkeypatch):
    monkeypatch.setattr(jobs, "_processes_for", lambda _: 2)
    monkeypatch.delattr(jobs, "Trainer")
    Path("study.py").write_text(STUDY)
    baseline, *others = ablate("study.py", sounds, TINY, folds=1)["variants"]
    assert len({row["runs"][0] for row in (baseline, *others)}) == 4
    assert others[-1]["name"] == "ResNet, train.optimizer=sgd"
    assert others[-1]["parameters"] != baseline["parameters"]
    assert all(row["accuracy"] > 0.6 and len(row["interval"]) == 2 for row in others)


@pytest.mark.parametrize(
    ("setting", "name", "cause"),
    [
        ("model.architecture", "Flat", r"must return one array of shape \(1, features\)"),
        ("model.architecture", "half", "subclass of flax.linen.Module"),
        ("model.architecture", "Resnet", "Did you mean ResNet"),
        ("augment.function", "half", r"= \(16, 16, 1\), not \(8, 16, 1\)"),
        ("train.optimizer", "no_optimiser", "optax.GradientTransformation"),
        ("features.inputs", "half", r"given a spectrogram of shape"),
        ("features.inputs", "whole_clip", "neighbours in a batch"),
    ],
)
def test_a_wrong_part_fails_before_the_data_is_read(setting, name, cause):
    with pytest.raises(ConfigError, match=cause):
        train("no-such-data", TINY, overrides={setting: f"parts.py:{name}"})


def test_a_modules_initialisers_are_respected():
    config = TINY.override({"model.architecture": "parts.py:Scaled"}).pinned()
    blueprint = Blueprint(config.features, config.model, 16, 3)
    variables = families.initial_variables(blueprint, np.random.default_rng(0))
    assert variables["params"]["body"]["gain"] == 7


def test_editing_a_part_makes_another_run_and_a_comment_does_not():
    def identity(old, new):
        Path("parts.py").write_text(Path("parts.py").read_text().replace(old, new))
        return TINY.override(OWN).pinned().identity()

    first = identity("x[::2]", "x[::3]")
    assert identity("def mask_bands", "# A comment.\ndef mask_bands") == first
    assert identity("centre) < 2", "centre) < 3") != first


def test_onnx_translates_strides_and_groups_or_names_what_it_cannot():
    for name in ("Varied", "Sorted"):
        untrained(name, TINY.override({"model.architecture": f"parts.py:{name}"}).pinned())
    assert_onnx_agrees("Varied", export("Varied", "varied.onnx"))
    with pytest.raises(LscnetError, match="the operation sort"):
        export("Sorted", "sorted.onnx")
    assert not Path("sorted.onnx").exists()
