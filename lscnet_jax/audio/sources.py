"""What `listen` can hear: standard input, a named pipe, a file or the microphone."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lscnet_jax.audio.finding import is_audio
from lscnet_jax.audio.headers import read_header
from lscnet_jax.audio.microphone import open_microphone
from lscnet_jax.audio.piped import Source, read_pipe
from lscnet_jax.audio.recording import Recording, check_rate
from lscnet_jax.errors import AudioError

STANDARD_INPUT = "-"


def _file_blocks(path: str, rate_hz: int, heed_stop: Callable[[], None]) -> Iterator[np.ndarray]:
    for block in (reading := Recording.from_file(path).read(rate_hz)):
        heed_stop()
        yield block
    reading.facts()  # Raises if the file was damaged.


def _without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe would wait for its writer, deaf to a request to stop."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


@contextlib.contextmanager
def open_source(
    name: str | None, rate_hz: int | None, heed_stop: Callable[[], None]
) -> Iterator[Source]:
    """None is the microphone. `heed_stop` is called several times a second, and may raise.

    Raises `AudioError`, at once or from the blocks.
    """
    if rate_hz is not None:
        check_rate(rate_hz)
    if name is None:
        with open_microphone(rate_hz, heed_stop) as source:
            yield source
    elif name == STANDARD_INPUT:
        if sys.stdin.isatty():
            raise AudioError(
                "it is a terminal. Pipe audio in, or give no source for the microphone"
            )
        yield read_pipe(sys.stdin.fileno(), rate_hz, heed_stop)
    elif not Path(name).exists():
        raise AudioError("no such file")
    elif Path(name).is_dir():
        raise AudioError("it is a folder, which is a job for `predict --timeline`")
    elif Path(name).is_file() and is_audio(name):
        own_hz = read_header(name).rate_hz
        yield Source(own_hz, _file_blocks(name, own_hz, heed_stop))
    else:
        with open(name, "rb", buffering=0, opener=_without_waiting) as file:
            yield read_pipe(file.fileno(), rate_hz, heed_stop)
