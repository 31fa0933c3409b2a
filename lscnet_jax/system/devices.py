"""Setting JAX up for this machine, before it creates its devices."""

import ctypes
import functools
import os
import platform

from lscnet_jax.system.workers import cores

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_XLA_FLAGS = {
    "xla_cpu_prefer_vector_width": "512",
    # LLVM would unroll a loop over 16 channels first, and then have nothing left to vectorise.
    "xla_backend_extra_options": "xla_cpu_disable_loop_unrolling",
    # By default the process aborts when one device waits 40 s for another, as on a busy machine.
    "xla_cpu_collective_call_terminate_timeout_seconds": "86400",
}
_GPU_SHARE_VARIABLES = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
_FIRST_UNCHECKED_JAX = (0, 13)  # XLA aborts on a flag that it does not know.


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


def _take_gpu_memory_on_demand() -> None:
    """Left alone, JAX reserves 75% of every card. Whoever names a share means it to be reserved."""
    if not any(name in os.environ for name in _GPU_SHARE_VARIABLES):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def _add_xla_flags() -> None:
    chosen = os.environ.get("XLA_FLAGS", "").strip()
    if chosen and not chosen.startswith("-"):  # The name of a file of flags.
        return
    ours = [f"--{name}={value}" for name, value in _XLA_FLAGS.items() if name not in chosen]
    os.environ["XLA_FLAGS"] = " ".join([chosen, *ours]).strip()


@functools.cache
def configure() -> None:
    """Give each core a CPU device, and tune XLA and the allocators. The user's settings stand."""
    import jax
    from jax._src import xla_bridge

    _keep_freed_memory()
    if xla_bridge.backends_are_initialized():
        return
    _take_gpu_memory_on_demand()
    if jax.__version_info__ < _FIRST_UNCHECKED_JAX:
        _add_xla_flags()
    # Our own threads keep the cores busy; handing each call to yet another only adds a wait.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    chosen = "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.values["jax_num_cpu_devices"] < 0:
        jax.config.update("jax_num_cpu_devices", min(cores(), 8))
