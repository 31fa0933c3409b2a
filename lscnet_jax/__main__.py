"""`python -m lscnet_jax`, the same as `lscnet`."""

from lscnet_jax.cli import main

main()
