"""A researcher's own feature function as an input channel."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lscnet_jax.config import FeatureConfig, parts
from lscnet_jax.errors import ConfigError


def channel(
    name: str, spectrogram: Float[Array, "time bins"], config: FeatureConfig
) -> Float[Array, "time bands"]:
    given = f"a spectrogram of shape (time, bins) = {spectrogram.shape}"
    with parts.running(f"{name}, given {given},"):
        found = parts.find(name)(spectrogram, config)
    wanted = (spectrogram.shape[0], config.bands)
    if (shape := getattr(found, "shape", type(found).__name__)) != wanted:
        raise ConfigError(
            f"{name} must return an array of shape (time, features.bands) = {wanted}. Given "
            f"{given}, it returned {shape}."
        )
    return jnp.asarray(found, jnp.float32)


def check(name: str, config: FeatureConfig) -> None:
    """Refuse a function whose result would depend on the other clips in a batch, or be NaN."""
    reach = config.harmonic_length // 2
    shape = (2 * reach + 9, config.window_samples // 2 + 1)
    noise = np.random.default_rng(0).exponential(size=shape).astype(np.float32)
    louder_afar = 1e6 * noise
    louder_afar[4:-4] = noise[4:-4]
    compiled = jax.jit(lambda x: channel(name, x, config))
    quiet, plain, changed = (np.asarray(compiled(x)) for x in (0 * noise, noise, louder_afar))
    if not np.isfinite([quiet, plain]).all():
        raise ConfigError(f"{name} gives NaN or infinity, for noise or for silence.")
    if not np.allclose(plain[reach + 4], changed[reach + 4], rtol=1e-4, atol=1e-4):
        raise ConfigError(
            f"{name} looks further than {reach} frames to either side, so a clip's features would "
            "depend on its neighbours in a batch. features.harmonic_length // 2 sets that reach."
        )
