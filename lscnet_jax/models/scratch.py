"""The families that are trained from scratch: LSCNet, its control SCNet, and the user's own."""

import math
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from lscnet_jax.models import kernels, levels, own
from lscnet_jax.models.kernels import Batch, Image
from lscnet_jax.models.lscnet import LSCNet, SCNet
from lscnet_jax.models.network import InputStatistics, Network
from lscnet_jax.models.variables import Variables


class FromScratch(Network):
    """Normalisation, the contrast channel and patches, then one body or several side by side."""

    # A call fills few of a step's cells, so a head would spend most of its training on growing.
    step_gain: ClassVar[float] = 4.0

    def through_body(self, x: Image, batch: Batch | None, name: str) -> Image:
        raise NotImplementedError

    @nn.nowrap
    def embed(self, x: Image, batch: Batch | None) -> Image:
        config = self.config
        x = kernels.as_patches(self.normalised(x), (config.patch_frames, config.patch_bands))
        names = ["body", *(f"body{i}" for i in range(1, config.bodies))]
        maps = [self.through_body(x, batch, name) for name in names]
        # So scaled, a linear head gives the mean of the logits that it would give for each.
        return maps[0] if len(maps) == 1 else jnp.concatenate(maps, -1) / len(maps)

    @nn.nowrap
    def normalised(self, x: Image) -> Image:
        if self.config.level == "relative":
            bandwidth = self.variable("normalisation", "bandwidth", jnp.ones, (1,)).value
            x = levels.relative_to_peak(x, bandwidth)
        mean = self.variable("normalisation", "mean", jnp.zeros, x.shape[-1:]).value
        scale = self.variable("normalisation", "scale", jnp.ones, x.shape[-1:]).value
        x = (x - mean[None, None, None]) / scale[None, None, None]
        if self.config.contrast_channel:
            # Textures such as rain and surf differ by a few dB around each band's own level.
            contrast = 2 * jnp.tanh(3 * (x - x.mean(1, keepdims=True)))
            x = jnp.concatenate([x, contrast], -1)
        if self.config.frequency_channel:  # A convolution cannot tell how high it is.
            heights = 4 * levels.band_positions(x.shape[2])[None, None, :, None] - 2
            x = jnp.concatenate([x, jnp.broadcast_to(heights, (*x.shape[:3], 1))], -1)
        return x.astype(self.dtype)

    @nn.nowrap
    def normalisation(self, statistics: InputStatistics) -> dict[str, np.ndarray]:
        values = {"mean": statistics.mean_db, "scale": statistics.deviation_db}
        if self.config.level == "relative":
            values = {
                "mean": np.full_like(statistics.mean_db, -levels.RANGE_DB / 2),
                "scale": np.full_like(statistics.mean_db, levels.RANGE_DB / 4),
                "bandwidth": np.array([statistics.bandwidth]),
            }
        return {name: value.astype(np.float32) for name, value in values.items()}


def _bands_as_channels(cells: Image, bands: int) -> Image:
    """Up to so many ranges of frequency side by side, so that the head knows where a sound lies."""
    if bands == 1:
        return cells
    cells = kernels.mean_pool(cells, (1, math.ceil(cells.shape[2] / bands)))
    return cells.reshape(*cells.shape[:2], 1, -1)


class BuiltIn(FromScratch):
    is_tuned_for_cpu: ClassVar[bool] = True

    @nn.nowrap
    def through_body(self, x: Image, batch: Batch | None, name: str) -> Image:
        body = LSCNet if self.config.architecture == "lscnet" else SCNet
        return _bands_as_channels(body(self.config, name=name)(x, batch), self.config.head_bands)

    @nn.nowrap
    def initial_variables(
        self, shapes: Variables, window_shape: tuple[int, ...], rng: np.random.Generator
    ) -> Variables:
        """The layers' initialisers drawn with NumPy: nothing to compile, and alike everywhere."""

        def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
            if name != "kernel":
                constant = {"bias": 0, "mean": 0, "scale": 1, "variance": 1, "bandwidth": 1}[name]
                return np.full(shape, constant, np.float32)
            gain = 2 if len(shape) == 4 else 1  # He's for convolutions, LeCun's for dense layers.
            return rng.normal(0, math.sqrt(gain / math.prod(shape[:-1])), shape).astype(np.float32)

        flat = sorted(traverse_util.flatten_dict(shapes).items())
        return traverse_util.unflatten_dict({path: draw(path[-1], x.shape) for path, x in flat})


class Own(FromScratch):
    @nn.nowrap
    def through_body(self, x: Image, batch: Batch | None, name: str) -> Image:
        return own.embed(self.config, x, batch, name)
