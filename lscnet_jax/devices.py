"""Setting JAX up for this machine, before it creates its devices."""

import ctypes
import functools
import os
import platform

from lscnet_jax.parallel import cores

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def _keep_freed_memory() -> None:
    """Stop glibc from unmapping each call's scratch memory, only to fault it in at the next."""
    chosen = any(name.startswith("MALLOC_") for name in os.environ)
    if chosen or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**30)
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_ARENA_MAX, 1)  # Other arenas cannot hold a block of over 64 MiB.


@functools.cache
def configure() -> None:
    """Give each core a CPU device, unless the user chose a count or JAX has already started."""
    import jax
    from jax._src import xla_bridge

    _keep_freed_memory()
    chosen = "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if (
        not xla_bridge.backends_are_initialized()
        and not chosen
        and jax.config.jax_num_cpu_devices < 0
    ):
        jax.config.update("jax_num_cpu_devices", min(cores(), 8))
