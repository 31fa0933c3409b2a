"""The type of a network's weights, for code that must not load JAX."""

from typing import Any

COLLECTIONS = ("params", "batch_stats", "normalisation")
Variables = dict[str, Any]
"""Flax's collections, nested to any depth."""
