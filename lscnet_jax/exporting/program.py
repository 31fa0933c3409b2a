"""The whole of `predict` as one JAX function of a waveform of any length."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.core import max_dim
from jaxtyping import Array, Float

from lscnet_jax.features import windows
from lscnet_jax.features.frontend import front_end
from lscnet_jax.models import families, kernels
from lscnet_jax.store.bundle import TrainedModel

LENGTH = "samples"


def waveform_spec() -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape(LENGTH), jnp.float32)


def program_of(
    model: TrainedModel,
) -> Callable[[Float[Array, " samples"]], Float[Array, " classes"]]:
    """Its input is mono float32 at the model's rate. Digital silence gives equal probabilities."""
    blueprint, rule = model.blueprint, model.rule
    front = front_end(blueprint.features)
    for member in model.members:
        families.check_weights(blueprint, member.variables)

    def program(waveform: Array) -> Array:
        features, level_db = front.trace(waveform)
        index = windows.window_index(features.shape[0], blueprint.window_frames, jnp, max_dim)
        x, level_db = (jnp.take(each, index, 0, mode="clip") for each in (features, level_db))
        with kernels.plain():
            logits = [
                families.infer(blueprint, member.variables, x).logits for member in model.members
            ]
        pooled = rule.pool(jnp.stack(logits, axis=1), windows.levels_of(level_db), jnp)
        return rule.calibrate(pooled.probabilities)

    return program


def description(model: TrainedModel) -> dict[str, object]:
    """What a caller of the program must know.

    `window_s` and `hop_s` are of the windows that the network scores; `window_samples` and
    `hop_samples` are of the STFT.
    """
    blueprint, features = model.blueprint, model.blueprint.features
    return {
        "classes": model.classes,
        "sample_rate_hz": features.sample_rate_hz,
        "window_s": blueprint.window_s,
        "hop_s": windows.hop_frames(blueprint.window_frames) * features.frame_seconds,
        "window_samples": features.window_samples,
        "hop_samples": features.hop_samples,
        "card": dataclasses.asdict(model.card),
    }


def to_stablehlo(model: TrainedModel) -> bytes:
    export = jax.export.export(jax.jit(program_of(model)), platforms=("cpu", "cuda", "tpu"))
    return bytes(export(waveform_spec()).serialize())
