"""A researcher's own Flax module as the body of a network."""

import functools
import inspect
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from flax.linen.module import InterceptorContext

from lscnet_jax.config import ModelConfig, parts
from lscnet_jax.errors import ConfigError
from lscnet_jax.models.kernels import Batch, Image


def _body(config: ModelConfig, name: str) -> nn.Module:
    found = parts.find(config.architecture)
    kind = found.func if isinstance(found, functools.partial) else found
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise ConfigError(
            f"model.architecture={config.architecture} must be a subclass of flax.linen.Module, "
            "or a functools.partial of one."
        )
    options = {"config": config} if "config" in inspect.signature(kind).parameters else {}
    return found(name=name, **options)  # pyright: ignore[reportReturnType]


def _over_the_whole_batch(
    batch: Batch | None,
    method: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    context: InterceptorContext,
) -> object:
    """Make Flax's BatchNorm act as ours: over all devices, and averaged by the trainer."""
    if batch and isinstance(context.module, nn.BatchNorm):
        object.__setattr__(context.module, "axis_name", batch.axis_name)
        object.__setattr__(context.module, "momentum", 0.0)
    return method(*args, **kwargs)


def embed(config: ModelConfig, x: Image, batch: Batch | None, name: str) -> Image:
    """The module's output, with any axes that it lacks."""
    given = f"(batch, time, frequency, channel) = {x.shape}"
    with parts.running(f"{config.architecture}, given {given},"):
        body = _body(config, name)
        wanted = inspect.signature(type(body).__call__).parameters
        modes = {"train": batch is not None, "training": batch is not None}
        modes["deterministic"] = batch is None
        with nn.intercept_methods(functools.partial(_over_the_whole_batch, batch)):
            y = body(x, **{mode: value for mode, value in modes.items() if mode in wanted})
    shape = getattr(y, "shape", None)
    if shape is None or not 2 <= len(shape) <= 4 or shape[0] != x.shape[0] or 0 in shape:
        raise ConfigError(
            f"{config.architecture} must return one array of shape ({x.shape[0]}, features) or "
            f"({x.shape[0]}, time, frequency, features). Given {given}, it returned "
            f"{type(y).__name__ if shape is None else shape}."
        )
    return jnp.expand_dims(y, range(y.ndim - 1, 3))
