"""The names of the AudioSet head's outputs."""

from importlib import resources


def audioset_classes() -> tuple[str, ...]:
    text = (resources.files("lscnet_jax.models.efficientat") / "audioset_classes.txt").read_text(
        encoding="utf-8"
    )
    return tuple(line for line in text.splitlines() if not line.startswith("#"))
