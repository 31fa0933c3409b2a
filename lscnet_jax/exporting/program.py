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
from lscnet_jax.tasks.familiarity import familiarity_at

LENGTH = "samples"


def waveform_spec() -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape(LENGTH), jnp.float32)


def output_names(model: TrainedModel, all_outputs: bool) -> list[str]:
    if not all_outputs:
        return ["probabilities"]
    return ["probabilities", "timeline", *(["familiarity"] if model.neighbourhood else [])]


def program_of(
    model: TrainedModel, all_outputs: bool
) -> Callable[[Float[Array, " samples"]], Array | tuple[Array, ...]]:
    """From mono float32 at the model's rate to the outputs of `output_names`."""
    blueprint, rule = model.blueprint, model.rule
    front = front_end(blueprint.features)
    for member in model.members:
        families.check_weights(blueprint, member.variables)

    def program(waveform: Array) -> Array | tuple[Array, ...]:
        features, level_db = front.trace(waveform)
        if blueprint.least_frames:
            lacking = max_dim(blueprint.least_frames - features.shape[0], 0)
            features, level_db = windows.with_silence(features, level_db, lacking, jnp)
        index = windows.window_index(features.shape[0], blueprint.window_frames, jnp, max_dim)
        x, level_db = (jnp.take(each, index, 0, mode="clip") for each in (features, level_db))
        with kernels.plain():
            by_member = [families.infer(blueprint, member.variables, x) for member in model.members]
        logits, steps, embeddings = (
            jnp.stack(each, axis=1) for each in zip(*by_member, strict=True)
        )
        levels = windows.levels_of(level_db)
        probabilities = rule.calibrate(rule.pool(logits, levels, jnp).probabilities)
        if not all_outputs:
            return probabilities
        outputs = [probabilities, rule.by_step(steps, levels, jnp)]
        if model.neighbourhood and rule.unknown_distance:
            embedding = rule.embedding(logits, levels, embeddings, jnp)
            with jax.default_matmul_precision("highest"):
                distance = model.neighbourhood.distances(embedding[None], jnp)
            outputs.append(familiarity_at(distance, rule.unknown_distance))
        return tuple(map(jnp.asarray, outputs))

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
        "decision": dataclasses.asdict(model.rule),
        "card": dataclasses.asdict(model.card),
    }


def to_stablehlo(model: TrainedModel, all_outputs: bool) -> bytes:
    export = jax.export.export(
        jax.jit(program_of(model, all_outputs)), platforms=("cpu", "cuda", "tpu")
    )
    return bytes(export(waveform_spec()).serialize())
