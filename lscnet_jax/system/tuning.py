"""Tuning the whole process for speed. The command and its workers do; library calls never."""

from pathlib import Path

import wrapt

from lscnet_jax.system import compiled, devices
from lscnet_jax.system.files import PathLike, local_cache_folder


def tune_process(cache: PathLike | None = None) -> None:
    """Make this process as quick as the `lscnet` command. Call it before JAX computes anything.

    It gives JAX a CPU device a core, adds to `XLA_FLAGS`, keeps all compiled programs in `cache`,
    takes a GPU's memory only as it is needed, and stops glibc from returning freed memory. What you
    have set yourself stands.
    """
    folder = local_cache_folder(cache)
    # Only once JAX is imported, since a job that finds its work done need never load it.
    wrapt.register_post_import_hook(lambda _: _tune_jax(folder), "jax")


def _tune_jax(cache: Path) -> None:
    devices.configure()
    compiled.keep_in(cache)
