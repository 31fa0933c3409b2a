"""The same as `lscnet evaluate`."""

from lscnet_jax.cli import main

if __name__ == "__main__":
    main("evaluate")
