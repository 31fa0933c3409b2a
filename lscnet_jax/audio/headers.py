"""A file's sample rate and length, without decoding it where its header tells."""

from typing import NamedTuple

from lscnet_jax.audio.decoders import decode
from lscnet_jax.errors import AudioError


class AudioHeader(NamedTuple):
    rate_hz: int
    seconds: float


def read_header(path: str) -> AudioHeader:
    """Raises AudioError with the cause if the file cannot be read."""
    try:
        rate_hz, seconds, blocks = decode(path)
        return AudioHeader(rate_hz, seconds or sum(map(len, blocks)) / rate_hz)
    except OSError as error:
        raise AudioError(error.strerror or str(error)) from error
