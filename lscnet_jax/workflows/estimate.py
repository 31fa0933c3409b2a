"""How long training will take, from its operations and this machine's matrix-product rate."""

import functools
import time

import jax
import jax.numpy as jnp

from lscnet_jax.models.networks import Network
from lscnet_jax.store.run import Run, Split
from lscnet_jax.training.sampler import steps_per_epoch
from lscnet_jax.variables import count_macs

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
    config = run.config
    network = Network(config.model, len(run.catalog.classes))
    macs = count_macs(network, (run.window_frames, *config.features.frame_shape))
    examples = steps_per_epoch(run, split) * config.train.epochs * config.train.batch_size
    share = (
        _CPU_SHARE if jax.default_backend() == "cpu" else _ACCELERATOR_SHARE * jax.device_count()
    )
    return 6 * macs * examples / (share * matmul_flops())  # Two operations a MAC, three passes.
