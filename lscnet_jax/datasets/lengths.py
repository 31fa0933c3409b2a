"""How long a recording is, without decoding it where its header says."""

from lscnet_jax.audio.decoders import decode
from lscnet_jax.errors import AudioError


def length_s(path: str) -> float | None:
    """None for a file that cannot be read, which is listed with its cause when it is prepared."""
    try:
        rate_hz, seconds, blocks = decode(path)
        return seconds or sum(map(len, blocks)) / rate_hz or None
    except (AudioError, OSError):
        return None
