"""The same as `lscnet prepare`."""

from lscnet_jax.cli import main

if __name__ == "__main__":
    main("prepare")
