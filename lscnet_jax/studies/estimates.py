"""How long training will take, from its operations and this machine's matrix-product rate."""

import dataclasses
import functools
import time

import jax
import jax.numpy as jnp

from lscnet_jax.config import FeatureConfig
from lscnet_jax.models.families import count_macs
from lscnet_jax.store.run import Run, Split
from lscnet_jax.store.shards import Shards
from lscnet_jax.training.sampler import steps_per_epoch

# The share of the rate that training reaches. The CPU's is measured; an accelerator's is a guess.
_CPU_SHARE, _ACCELERATOR_SHARE = 0.5, 0.05


@functools.cache
def matmul_flops() -> float:
    """Floating-point operations a second in large float32 matrix products."""
    size = 1024 if jax.default_backend() == "cpu" else 8192
    x, square, times = jnp.ones((size, size)), jax.jit(lambda x: x @ x), []
    for _ in range(8):
        start = time.perf_counter()
        square(x).block_until_ready()
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def training_seconds(run: Run, split: Split) -> float:
    config, macs = run.config, count_macs(run.blueprint)
    examples = steps_per_epoch(run, split) * config.train.epochs * config.train.batch_size
    if config.model.is_frozen:  # A fold's share of one pass forward, at a sixth of the usual rate.
        windows = run.catalog.frames.sum() * 2 / run.window_frames + config.train.embedded_examples
        examples = 2 * windows / len(run.catalog.test_folds)
    share = (
        _CPU_SHARE if jax.default_backend() == "cpu" else _ACCELERATOR_SHARE * jax.device_count()
    )
    return 6 * macs * examples / (share * matmul_flops())  # Two operations a MAC, three passes.


def with_lengths_for(features: FeatureConfig, shards: Shards) -> Shards:
    """Shards with the clip lengths that other features would have, for planning."""
    ratio = shards.features.frame_seconds / features.frame_seconds
    entries = [e._replace(frames=round((e.frames - 1) * ratio) + 1) for e in shards.catalog.entries]
    return dataclasses.replace(
        shards, features=features, catalog=dataclasses.replace(shards.catalog, entries=entries)
    )
