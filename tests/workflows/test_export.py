import dataclasses
import json
import subprocess
import sys

import jax
import numpy as np
import pytest

from lscnet_jax import Classifier, export
from lscnet_jax.config import MEL_INPUTS
from lscnet_jax.errors import StoreError
from lscnet_jax.models.networks import Network
from lscnet_jax.store.bundle import Member, write_bundle
from lscnet_jax.store.files import as_path
from lscnet_jax.trained import load_model
from lscnet_jax.variables import initial_values, shapes_of
from tests.support import CLASSES, RATE, flip_bit, snapshot, sound

CLIPS = [
    sound("tone", 99, 0.05),
    np.concatenate([sound("hiss", 99, 1.3) / 9, sound("clicks", 99, 1.01)]),
    np.zeros(3000, np.float32),
]
RUN_ONNX = """
import json, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
rows = [session.run(None, {"waveform": x})[0].tolist() for x in numpy.load("clips.npz").values()]
assert "jax" not in sys.modules
print(json.dumps([json.loads(session.get_modelmeta().custom_metadata_map["classes"]), rows]))
"""
UNUSUAL = {
    "scnet": (
        {"inputs": ("c_sp", "stft"), "spectrum": "magnitude"},
        {"architecture": "scnet"},
    ),
    "parts": (
        {
            "inputs": MEL_INPUTS,
            "window_samples": 200,
            "hop_samples": 80,
            "power": 1.5,
            "negative_residual": "zero",
        },
        {"calibration": "time", "contrast_channel": False},
    ),
}


def predicted(model):
    results = Classifier.load(model).predict(CLIPS, sample_rate_hz=RATE)
    return [list(each.probabilities.values()) for each in results]


@pytest.fixture(params=["trained", *UNUSUAL])
def model(request, workdir):
    """A trained ensemble, or an untrained network with unusual settings and a background class."""
    model = load_model(workdir)
    if request.param == "trained":
        model = dataclasses.replace(model, members=model.members[:2])
    else:
        features, network = UNUSUAL[request.param]
        features, network = (
            dataclasses.replace(model.features, **features),
            dataclasses.replace(model.model, **network),
        )
        shapes = shapes_of(Network(network, 3), len(features.inputs))
        variables = initial_values(shapes, np.random.default_rng(0))
        variables["normalisation"]["scale"] *= 60
        members = [Member("random", variables, frozenset())]
        changes = {"features": features, "model": network, "members": members, "window_frames": 15}
        model = dataclasses.replace(
            model, **changes, classes=["a", "background", "b"], temperature=1.5
        )
    write_bundle(as_path("model"), model)
    return "model"


def test_stablehlo_agrees_with_predict(model, tmp_path):
    export(model, "model.stablehlo")
    program = jax.export.deserialize(bytearray((tmp_path / "model.stablehlo").read_bytes()))
    np.testing.assert_allclose([program.call(x) for x in CLIPS], predicted(model), atol=1e-4)
    assert json.loads((tmp_path / "model.stablehlo.json").read_text())["sample_rate_hz"] == RATE


def test_onnx_agrees_with_predict_without_jax(model):
    import onnx

    onnx.checker.check_model(export(model, "model.onnx"))
    np.savez("clips.npz", *CLIPS)
    classes, rows = json.loads(subprocess.check_output([sys.executable, "-c", RUN_ONNX]))
    assert classes == load_model(model).classes
    np.testing.assert_allclose(rows, predicted(model), atol=1e-3)


def test_a_bundle_predicts_as_its_work_folder_does_and_has_a_card(workdir):
    assert predicted(export(workdir, "bundle")) == predicted(workdir)
    np.testing.assert_allclose(
        predicted(export(workdir, "half", float16=True)), predicted(workdir), atol=0.02
    )
    model = load_model("bundle")
    assert model.classes == CLASSES and model.card["accuracy"] > 0.9 and model.card["licence"]


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_a_damaged_bundle_is_refused_and_none_is_overwritten(workdir, name):
    export(workdir, "bundle")
    flip_bit(f"bundle/{name}")
    before = snapshot("bundle")
    with pytest.raises(StoreError, match=f"{name} is .*damaged"):
        Classifier.load("bundle")
    with pytest.raises(StoreError, match="already exists"):
        export(workdir, "bundle")
    assert snapshot("bundle") == before
