import contextlib
import io
import os

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st

from lscnet_jax.errors import LscnetError
from lscnet_jax.inference.audioset import load_tagger
from lscnet_jax.models import families
from lscnet_jax.models.efficientat.torch_file import open_tensors
from lscnet_jax.models.efficientat.weights import read_pretrained
from tests.torch_files import save, state_dict


@pytest.mark.parametrize("width", [0.1, 1.0])
def test_a_state_dict_fits_the_network_of_its_width(tmp_path, width):
    pretrained = read_pretrained(save(tmp_path / "a.pt", state_dict(width)))
    assert pretrained.width == width
    tagger = load_tagger(tmp_path / "a.pt", None)
    expected = jax.tree.map(lambda like: like.shape, families.shapes_of(tagger.blueprint)["params"])
    assert jax.tree.map(np.shape, tagger.members[0].variables["params"]) == expected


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
