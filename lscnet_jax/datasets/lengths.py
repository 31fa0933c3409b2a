"""How long a recording is, without decoding it where its header says."""

from lscnet_jax.audio.headers import read_header
from lscnet_jax.errors import AudioError


def length_s(path: str) -> float | None:
    """None for a file that cannot be read, which is listed with its cause when it is prepared."""
    try:
        return read_header(path).seconds or None
    except AudioError:
        return None
