"""What every workflow does before it first uses JAX."""

from lscnet_jax import devices
from lscnet_jax.store.files import PathLike, local_cache_folder


def start(cache: PathLike | None = None) -> None:
    """Set up the devices, and keep compiled programs in the cache unless JAX has its own."""
    devices.configure()
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(local_cache_folder(cache) / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
