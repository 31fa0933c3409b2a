import collections
import contextlib
import io
import os
import pickle
import sys
import types
import zipfile
from unittest import mock

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st

from lscnet_jax.errors import LscnetError
from lscnet_jax.models import kernels
from lscnet_jax.models.efficientat import architecture
from lscnet_jax.models.efficientat.network import AudioSetHead, EfficientAT
from lscnet_jax.models.efficientat.torch_file import open_tensors
from lscnet_jax.models.efficientat.weights import read_pretrained


def _rebuild_tensor_v2():
    """Pickled under PyTorch's name, as is the next."""


class FloatStorage:
    def __init__(self, key, data):
        self.key, self.data = key, data


_rebuild_tensor_v2.__module__, FloatStorage.__module__ = "torch._utils", "torch"


def save(path, state):
    """Write float32 arrays as torch.save would, keeping their order in memory."""
    storages = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, FloatStorage):
                return "storage", FloatStorage, value.key, "cpu", len(value.data) // 4

        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            storages.append(FloatStorage(str(len(storages)), value.tobytes("A")))
            strides = tuple(step // 4 for step in value.strides)
            hooks = collections.OrderedDict()
            return _rebuild_tensor_v2, (storages[-1], 0, value.shape, strides, False, hooks)

    names = types.SimpleNamespace(FloatStorage=FloatStorage, _rebuild_tensor_v2=_rebuild_tensor_v2)
    table = io.BytesIO()
    with mock.patch.dict(sys.modules, {"torch": names, "torch._utils": names}):
        Pickler(table, protocol=2).dump(state)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", table.getvalue())
        for storage in storages:
            archive.writestr(f"model/data/{storage.key}", storage.data)
    return path


def state_dict(width):
    rng, state = np.random.default_rng(0), collections.OrderedDict()
    state._metadata = {"": {"version": 1}}

    def add(name, *shape):
        state[name] = rng.random(shape, np.float32)

    def convolution(name, outputs, inputs, size):
        add(f"{name}.0.weight", outputs, inputs, size, size)
        for part in ("weight", "bias", "running_mean", "running_var"):
            add(f"{name}.1.{part}", outputs)

    def linear(name, outputs, inputs):
        add(f"{name}.weight", outputs, inputs)
        add(f"{name}.bias", outputs)

    channels = architecture.stem_channels(width)
    convolution("features.0", channels, 1, 3)
    for number, shape in enumerate(architecture.block_shapes(width), 1):
        name, first = f"features.{number}.block", int(shape.expanded != channels)
        if first:
            convolution(f"{name}.0", shape.expanded, channels, 1)
        convolution(f"{name}.{first}", shape.expanded, 1, shape.size)
        if shape.gated:
            squeezed = architecture.gate_channels(shape.expanded)
            linear(f"{name}.{first + 1}.conc_se_layers.0.fc1", squeezed, shape.expanded)
            linear(f"{name}.{first + 1}.conc_se_layers.0.fc2", shape.expanded, squeezed)
        convolution(f"{name}.{first + 1 + shape.gated}", shape.outputs, shape.expanded, 1)
        channels = shape.outputs
    convolution("features.16", 6 * channels, channels, 1)
    linear("classifier.2", architecture.hidden_size(width), 6 * channels)
    linear("classifier.5", 527, architecture.hidden_size(width))
    return state


@pytest.mark.parametrize("width", [0.1, 0.4, 1.0])
def test_a_state_dict_fits_the_network_of_its_width(tmp_path, width):
    pretrained = read_pretrained(save(tmp_path / "a.pt", state_dict(width)))
    assert pretrained.width == width
    key, x = jax.random.key(0), np.zeros((1, 8, 8, 1), np.float32)
    with kernels.plain():
        embedding, network = jax.eval_shape(EfficientAT(width).init_with_output, key, x)
    head = jax.eval_shape(AudioSetHead(width).init, key, embedding)
    expected = jax.tree.map(lambda like: like.shape, (network["params"], head["params"]))
    assert jax.tree.map(np.shape, (pretrained.network, pretrained.head)) == expected


def test_a_layer_acts_as_the_convolution_and_its_batch_norm_did(tmp_path):
    state = state_dict(0.1)
    state["features.0.0.weight"] = np.asfortranarray(state["features.0.0.weight"])
    stem = read_pretrained(save(tmp_path / "a.pt", state)).network["stem"]
    patch = np.random.default_rng(1).normal(size=(3, 3))
    y = np.einsum("tf,oft->o", patch, state["features.0.0.weight"][:, 0])
    y = (y - state["features.0.1.running_mean"]) / (state["features.0.1.running_var"] + 1e-3) ** 0.5
    y = y * state["features.0.1.weight"] + state["features.0.1.bias"]
    ours = np.einsum("tf,tfo->o", patch, stem["kernel"][:, :, 0]) + stem["bias"]
    np.testing.assert_allclose(ours, y, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state: {"fc.weight": state["classifier.5.bias"]}, "another network's"),
        (lambda state: {"model": state, "epoch": 3}, "not a state dict"),
        (lambda state: [state], "not a state dict"),
        (lambda state: state | {"classifier.2.bias": None}, "classifier.2.bias is missing"),
        (lambda state: state | {"classifier.5.bias": np.ones(50, "f4")}, r"\(50,\), not \(527,\)"),
        (lambda state: state | {"classifier.5.bias": np.full(527, np.nan, "f4")}, "not finite"),
        (lambda state: state | {"notes": "x" * 2**20}, "too long"),
    ],
)
def test_other_checkpoints_are_refused(tmp_path, change, cause):
    with pytest.raises(LscnetError, match=rf"a\.pt.*{cause}"):
        read_pretrained(save(tmp_path / "a.pt", change(state_dict(0.1))))


def test_other_files_are_refused(tmp_path):
    whole = save(tmp_path / "whole.pt", state_dict(0.1)).read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(state_dict(0.1)["classifier.5.bias"].tobytes())] ^= 1
    arrays = io.BytesIO()
    np.savez(arrays, x=np.ones(3))
    for data, cause in [
        (b"", "not a file that torch.save"),
        (b"<html>Not found</html>", "not a file that torch.save"),
        (whole[: len(whole) // 2], "cut short"),
        (flipped, "classifier.5.bias is damaged"),
        (arrays.getvalue(), "not one that torch.save wrote"),
    ]:
        (tmp_path / "a.pt").write_bytes(data)
        with pytest.raises(LscnetError, match=cause):
            read_pretrained(tmp_path / "a.pt")
    for path in (tmp_path / "absent.pt", tmp_path):
        with pytest.raises(LscnetError, match="Cannot read weights"):
            read_pretrained(path)


def test_no_code_runs(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(LscnetError, match=r"Python object.*mkdir"):
        read_pretrained(save(tmp_path / "a.pt", {"x": MakesFolder()}))
    assert not (tmp_path / "made").exists()


@hypothesis.settings(max_examples=150)
@hypothesis.given(place=st.integers(0, 999), byte=st.integers(0, 255))
def test_a_changed_byte_gives_an_error_or_the_same_values(shared, place, byte):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    path = save(shared / f"changed-{os.getpid()}.pt", {"x": values})
    data = bytearray(path.read_bytes())
    data[place % len(data)] = byte
    path.write_bytes(data)
    with contextlib.suppress(LscnetError), open_tensors(path) as tensors:
        np.testing.assert_array_equal(tensors.read("x", (2, 3)), values)
