"""The whole of `predict` as one JAX function of a waveform of any length."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import max_dim
from jaxtyping import Array, Float

from lscnet_jax import windows
from lscnet_jax.features.frontend import front_end
from lscnet_jax.models import kernels
from lscnet_jax.models.networks import Network
from lscnet_jax.scoring import apply_network, pooling_of
from lscnet_jax.store.bundle import TrainedModel

Program = Callable[[Float[Array, " samples"]], Float[Array, " classes"]]
LENGTH = "samples"


def waveform_spec() -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape(LENGTH), jnp.float32)


def program_of(model: TrainedModel) -> Program:
    """Its input is mono float32 at the model's rate. Digital silence gives equal probabilities."""
    network = Network(model.model, len(model.classes))

    def program(waveform: Array) -> Array:
        features, level_db = front_end(model.features).trace(waveform)
        index = windows.window_index(features.shape[0], model.window_frames, jnp, max_dim)
        x, level_db = (jnp.take(each, index, 0, mode="clip") for each in (features, level_db))
        with kernels.plain():
            each = [apply_network(network, member.variables, x)[0] for member in model.members]
        pooled = pooling_of(model).pool(sum(each) / len(each), windows.levels_of(level_db), jnp)
        return windows.temper(pooled, model.temperature)

    return program


def description(model: TrainedModel) -> dict[str, Any]:
    """What a caller of the program must know.

    `window_s` and `hop_s` are of the windows that the network scores; `window_samples` and
    `hop_samples` are of the STFT.
    """
    return {
        "classes": model.classes,
        "sample_rate_hz": model.features.sample_rate_hz,
        "window_s": model.window_s,
        "hop_s": windows.hop_frames(model.window_frames) * model.features.frame_seconds,
        "window_samples": model.features.window_samples,
        "hop_samples": model.features.hop_samples,
        "card": model.card,
    }


def to_stablehlo(model: TrainedModel) -> bytes:
    export = jax.export.export(jax.jit(program_of(model)), platforms=("cpu", "cuda", "tpu"))
    return bytes(export(waveform_spec()).serialize())
