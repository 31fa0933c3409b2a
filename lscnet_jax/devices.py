"""Setting JAX up for this machine, before it creates its devices."""

import functools
import os

from lscnet_jax.parallel import cores


@functools.cache
def configure() -> None:
    """Give each core a CPU device, unless the user chose a count or JAX has already started."""
    import jax
    from jax._src import xla_bridge

    chosen = "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if (
        not xla_bridge.backends_are_initialized()
        and not chosen
        and jax.config.jax_num_cpu_devices < 0
    ):
        jax.config.update("jax_num_cpu_devices", min(cores(), 8))
