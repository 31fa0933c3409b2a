"""Files as `torch.save` writes them, without PyTorch."""

import collections
import io
import pickle
import sys
import types
import zipfile
from unittest import mock

import numpy as np

from lscnet_jax.models.efficientat import architecture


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
        is_kernel, is_gain = len(shape) > 1, name.endswith((".1.weight", "running_var"))
        spread = (1.5 / np.prod(shape[1:])) ** 0.5 if is_kernel else 0.05
        state[name] = rng.normal(float(is_gain and not is_kernel), spread, shape).astype(np.float32)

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
