import dataclasses
import json
import subprocess
import sys

import jax
import numpy as np
import pytest

from lscnet_jax import Classifier, export
from lscnet_jax.config import MEL_INPUTS
from lscnet_jax.errors import ConfigError, StoreError
from lscnet_jax.inference.loading import load_model
from lscnet_jax.store.bundle import write_bundle
from lscnet_jax.system.files import as_path
from tests.support import CLASSES, RATE, TINY, flip_bit, snapshot, sound, untrained

CLIPS = [
    sound("tone", 99, 0.05),
    np.concatenate([sound("hiss", 99, 1.3) / 9, sound("clicks", 99, 1.01)]),
    np.zeros(3000, np.float32),
    sound("clicks", 98) / 300,
    np.sin(np.arange(4000, dtype=np.float32)) / 2,  # Most bands hold only rounding.
]
RUN_ONNX = """
import json, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
rows = [session.run(None, {"waveform": x})[0].tolist() for x in numpy.load("clips.npz").values()]
assert "jax" not in sys.modules
print(json.dumps([json.loads(session.get_modelmeta().custom_metadata_map["classes"]), rows]))
"""
UNUSUAL = {
    "residual": (
        {"inputs": ("c_msr",), "window_samples": 254},
        {"patch_frames": 3, "patch_bands": 2, "bodies": 2},
    ),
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
    if request.param != "trained":
        config = TINY.override(
            dict(zip(("features", "model"), UNUSUAL[request.param], strict=True))
        )
        return untrained("model", config, ["a", "background", "b"])
    model = load_model(workdir)
    write_bundle(as_path("model"), dataclasses.replace(model, members=model.members[:2]))
    return "model"


def test_stablehlo_agrees_with_predict(model, tmp_path):
    export(model, "model.stablehlo")
    program = jax.export.deserialize(bytearray((tmp_path / "model.stablehlo").read_bytes()))
    np.testing.assert_allclose([program.call(x) for x in CLIPS], predicted(model), atol=1e-4)
    assert json.loads((tmp_path / "model.stablehlo.json").read_text())["sample_rate_hz"] == RATE


def test_onnx_agrees_with_predict_without_jax(model):
    import onnx

    onnx.checker.check_model(export(model, "model.onnx"))
    proto = onnx.shape_inference.infer_shapes(onnx.load("model.onnx"))
    types = {each.type.tensor_type.elem_type for each in proto.graph.value_info}
    types |= {each.data_type for each in proto.graph.initializer}
    assert onnx.TensorProto.FLOAT in types and onnx.TensorProto.DOUBLE not in types
    facts, stored = (
        {p.key: json.loads(p.value) for p in proto.metadata_props},
        load_model(model).blueprint,
    )
    hop_samples, frames = stored.features.hop_samples, stored.window_frames
    assert facts["window_samples"] == stored.features.window_samples
    assert facts["hop_samples"] == hop_samples
    assert facts["window_s"] == pytest.approx(frames * hop_samples / RATE)
    assert facts["hop_s"] == pytest.approx(frames // 2 * hop_samples / RATE)
    np.savez("clips.npz", *CLIPS)
    classes, rows = json.loads(subprocess.check_output([sys.executable, "-c", RUN_ONNX]))
    assert classes == load_model(model).classes
    np.testing.assert_allclose(rows, predicted(model), atol=1e-3)


def test_a_bundle_predicts_as_its_work_folder_does_and_has_a_card(workdir):
    assert predicted(export(workdir, "bundle")) == predicted(workdir)
    np.testing.assert_allclose(
        predicted(export(workdir, "half", float16=True)), predicted(workdir), atol=0.02
    )
    whole, small = (
        [each.familiarity for each in Classifier.load(model).predict(CLIPS, sample_rate_hz=RATE)]
        for model in ("bundle", "half")
    )
    assert any(whole) and small == pytest.approx(whole, abs=0.02)
    model = load_model("bundle")
    assert model.classes == CLASSES and model.card.accuracy > 0.9 and model.card.licence


@pytest.mark.parametrize(
    ("out", "format"),
    [
        ("m.tflite", None),
        ("m.PT", None),
        ("m.safetensors", "bundle"),
        ("m.onnx", "bundle"),
        ("m.onnx", "stablehlo"),
        ("m", "tflite"),
    ],
)
def test_a_format_that_we_do_not_write_is_refused(tmp_path, out, format):
    with pytest.raises(ConfigError, match=r"bundle .*stablehlo .*onnx"):
        export("bundled", out, format=format)
    assert not list(tmp_path.iterdir())


def test_a_bundle_folder_may_have_a_dot_in_its_name():
    assert len(load_model(export("bundled", "model-v1.2")).classes) == 10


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
