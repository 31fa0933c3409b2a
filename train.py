"""The same as `lscnet train`."""

from lscnet_jax.cli import main

if __name__ == "__main__":
    main("train")
