"""The cache's folder of compiled programs, which JAX fills but neither repairs nor bounds."""

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import Any

from etils import epath

from lscnet_jax.system.cache_entries import CacheEntry, beyond_limit, entry_of

COMPILED = "compiled"
LIMIT_BYTES = 10**9
_PROGRAM = re.compile(r".+-[0-9a-f]{64}-(cache|atime)")


def programs_in(cache: Path) -> list[CacheEntry]:
    paths = (cache / COMPILED).glob("*")
    return [entry_of(COMPILED, path, [path]) for path in paths if _PROGRAM.fullmatch(path.name)]


@functools.cache
def _trim_once(cache: Path) -> None:
    with contextlib.suppress(OSError):
        for program in beyond_limit(programs_in(cache), LIMIT_BYTES):
            program.path.unlink(missing_ok=True)


def keep_in(cache: Path) -> None:
    """Have JAX keep its programs in our cache, unless it has one already."""
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache / COMPILED))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    _look_after_reads(jax.config.values["jax_compilation_cache_dir"], cache)


def forgo_on_gpu_hosts() -> None:
    """Have every host of a job on GPUs compile afresh.

    They divide XLA's autotuning between them, and only host 0 stores programs. Were it to find one
    that the others lack, they would wait for its share until a deadline of a day.
    """
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if jax.default_backend() == "gpu":
        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()  # JAX remembers whether it uses one.


@functools.cache
def _look_after_reads(folder: str, cache: Path) -> None:
    """JAX never writes over an entry, so one that a kill cut short has to be removed first."""
    from jax._src import compilation_cache

    read = compilation_cache.get_executable_and_time

    def read_or_remove(key: str, *arguments: Any, **options: Any) -> Any:
        path = epath.Path(folder, f"{key}-cache")
        try:
            program, seconds = read(key, *arguments, **options)
        except Exception:  # Each decompressor and backend has errors of its own.
            with contextlib.suppress(OSError):
                path.unlink()
            return None, None
        if program is None:
            _trim_once(cache)
        else:
            with contextlib.suppress(OSError):
                os.utime(path)  # The least recently used go first.
        return program, seconds

    compilation_cache.get_executable_and_time = read_or_remove
