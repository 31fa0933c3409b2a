"""Raw PCM or a WAV stream from a pipe, as blocks of whatever has arrived."""

import io
import math
import os
import select
import struct
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import soundfile

from lscnet_jax.audio.finding import SIGNATURE
from lscnet_jax.audio.sample_sizes import METADATA
from lscnet_jax.errors import AudioError

POLL_S = 0.1
"""How long a source waits for audio before it looks whether it should stop."""
_READ_BYTES, _TRICKLE_BYTES = 2**18, 2**14
_GATHER_S = 0.05
"""The pause after a small read. Waking for every tiny piece would cost more than the model."""
_WAV_MAGIC = (b"RIFF", b"RF64", b"BW64")
_PCM, _FLOAT, _A_LAW, _MU_LAW, _EXTENSIBLE = 1, 3, 6, 7, 0xFFFE
_SUBTYPES = {
    (_PCM, 1): "PCM_U8",
    (_PCM, 2): "PCM_16",
    (_PCM, 3): "PCM_24",
    (_PCM, 4): "PCM_32",
    (_FLOAT, 4): "FLOAT",
    (_FLOAT, 8): "DOUBLE",
    (_A_LAW, 1): "ALAW",
    (_MU_LAW, 1): "ULAW",
}
"""By a WAV header's format tag, and the bytes of a sample."""
_FORMAT_BYTES = 26
_CONVERT = "Give a file's path, or convert the stream: ffmpeg -i SOURCE -f wav - | lscnet listen -"


class Source(NamedTuple):
    rate_hz: int
    blocks: Iterator[np.ndarray]
    """Floats from -1 to 1, mono or (samples, channels)."""


class _Encoding(NamedTuple):
    rate_hz: int
    channels: int = 1
    subtype: str = "PCM_16"
    frame_bytes: int = 2

    def decode(self, content: bytes) -> np.ndarray:
        if self.subtype == "PCM_16":  # Setting up libsndfile for each block costs 3% of a core.
            samples = np.frombuffer(content, "<i2") / np.float32(2**15)
            return samples if self.channels == 1 else samples.reshape(-1, self.channels)
        layout = {"samplerate": self.rate_hz, "channels": self.channels, "subtype": self.subtype}
        with soundfile.SoundFile(io.BytesIO(content), format="RAW", endian="LITTLE", **layout) as f:
            return f.read(dtype="float32")


class _Pipe:
    """Bytes that arrive in pieces of any size."""

    def __init__(self, descriptor: int, heed_stop: Callable[[], None]) -> None:
        self._descriptor, self._heed_stop = descriptor, heed_stop
        self._held, self._is_trickling = bytearray(), False

    def _wait_for(self, count: int) -> bool:
        """Whether that many bytes are at hand before the pipe ends."""
        while len(self._held) < count:
            self._heed_stop()
            if self._is_trickling:
                time.sleep(_GATHER_S)
            # Windows cannot wait on a pipe. There Ctrl-C stops the writer, which ends the read.
            if os.name == "nt" or select.select([self._descriptor], [], [], POLL_S)[0]:
                if not (arrived := os.read(self._descriptor, _READ_BYTES)):
                    return False
                self._held += arrived
                self._is_trickling = len(arrived) < _TRICKLE_BYTES
        return True

    def peek(self, count: int) -> bytes:
        self._wait_for(count)
        return bytes(self._held[:count])

    def take(self, count: int) -> bytes:
        content = self.peek(count)
        del self._held[:count]
        return content

    def pieces(self, unit: int, most: float = math.inf) -> Iterator[bytes]:
        """Whole units as they arrive, up to `most` bytes in all."""
        while most >= unit and self._wait_for(unit):
            count = int(min(len(self._held), most)) // unit * unit
            most -= count
            yield self.take(count)

    def skip(self, count: int) -> None:
        for _ in self.pieces(1, count):
            pass


def _encoding_of(body: bytes) -> _Encoding:
    padded = body.ljust(_FORMAT_BYTES, b"\0")
    tag, channels, rate_hz, bits, inner_tag = struct.unpack("<HHI6xH8xH", padded)
    tag, sample_bytes = inner_tag if tag == _EXTENSIBLE else tag, -(-bits // 8)
    if not (0 < channels <= 64 and 0 < rate_hz < 2**31):
        raise AudioError(f"its WAV header gives {channels} channels at {rate_hz} Hz")
    if (tag, sample_bytes) not in _SUBTYPES:
        raise AudioError(f"it is a compressed WAV stream (format {tag}, {bits} bits). {_CONVERT}")
    return _Encoding(rate_hz, channels, _SUBTYPES[tag, sample_bytes], channels * sample_bytes)


def _read_header(pipe: _Pipe) -> tuple[_Encoding, int]:
    """The encoding, and how many bytes of samples the header promises."""
    encoding = None
    pipe.skip(12)
    while len(chunk := pipe.take(8)) == 8:
        name, size = struct.unpack("<4sI", chunk)
        if name == b"data":
            if encoding is None:
                raise AudioError("its WAV header does not say how the samples are stored")
            return encoding, size
        if name == b"fmt " and len(body := pipe.peek(min(size, _FORMAT_BYTES))) >= 16:
            encoding = _encoding_of(body)
        pipe.skip(size + size % 2)
    raise AudioError("it ends within its WAV header")


def _starts_wav(head: bytes) -> bool:
    return head.startswith(_WAV_MAGIC) and head[8:12] == b"WAVE"


def _skip_trailer(pipe: _Pipe, promised: int) -> bool:
    """Pass the metadata after the promised samples. False if it is more samples that follow."""
    # Not every writer pads a chunk of odd size.
    for padding in {0, promised % 2}:
        following = pipe.peek(padding + 12)[padding:]
        if METADATA.match(following) or _starts_wav(following):
            pipe.skip(padding)
            while (following := pipe.peek(12)) and not _starts_wav(following):
                size = int.from_bytes(following[4:8], "little")
                pipe.skip(8 + size + size % 2)
            return True
    return False


def _wav_blocks(pipe: _Pipe, encoding: _Encoding, promised: int) -> Iterator[np.ndarray]:
    """A writer to a pipe cannot know the size, so it counts only where metadata or another WAV
    file begins just there."""
    rate_hz = encoding.rate_hz
    while True:
        yield from map(encoding.decode, pipe.pieces(encoding.frame_bytes, promised))
        if not _skip_trailer(pipe, promised):
            yield from map(encoding.decode, pipe.pieces(encoding.frame_bytes))
            return
        if not pipe.peek(1):
            return
        encoding, promised = _read_header(pipe)
        if encoding.rate_hz != rate_hz:
            raise AudioError(f"its rate changes from {rate_hz} Hz to {encoding.rate_hz} Hz")


def read_pipe(descriptor: int, rate_hz: int | None, heed_stop: Callable[[], None]) -> Source:
    """A WAV stream, or else mono 16-bit little-endian PCM at `rate_hz`.

    `heed_stop` is called while nothing arrives, and may raise.
    """
    pipe = _Pipe(descriptor, heed_stop)
    if _starts_wav(head := pipe.peek(12)):
        encoding, promised = _read_header(pipe)
        return Source(encoding.rate_hz, _wav_blocks(pipe, encoding, promised))
    if SIGNATURE.match(head):
        raise AudioError(f"it is neither WAV nor raw PCM. {_CONVERT}")
    if rate_hz is None:
        raise AudioError(
            "it has no WAV header. For raw 16-bit PCM, give --rate" if head else "it is empty"
        )
    encoding = _Encoding(rate_hz)
    return Source(rate_hz, map(encoding.decode, pipe.pieces(encoding.frame_bytes)))
