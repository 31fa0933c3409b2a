"""Audio files as blocks of samples: libsndfile where it knows the format, else FFmpeg."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lscnet_jax.audio import libsndfile, spans
from lscnet_jax.audio.decoded import BLOCK_SECONDS, Decoded, Span, at_rate
from lscnet_jax.audio.sample_sizes import UNCOMPRESSED, with_true_size
from lscnet_jax.errors import AudioError

__all__ = ["BLOCK_SECONDS", "Decoded", "decode"]

_AVI_SIZE = re.compile(rb"(?s)RIFF(....)AVI ")
_ASF_SIZE = re.compile(rb"(?s)\x30\x26\xb2\x75.*?\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8})")


def decode(path: str, start_s: float = 0, end_s: float | None = None) -> Decoded:
    """Open a file by its content, whatever its extension.

    Bad content raises AudioError. A failure to read it, which may pass, raises OSError.
    """
    location = Path(path)
    if not location.is_file():
        raise AudioError("a folder with no audio" if location.is_dir() else "no such file")
    status = location.stat()
    if not status.st_size:
        raise AudioError("the file is empty")
    with location.open("rb") as file:
        start = spans.after_tags(file, 0)
        if start >= status.st_size:
            raise AudioError("not audio: it holds only a tag, or is cut short")
        head = spans.read_at(file, start, 512)
        parts = _parts(
            file, head, Span(path, status.st_ctime_ns, status.st_size, start, status.st_size)
        )
    # libsndfile guesses an MP3's length and stops there, so those go to FFmpeg.
    is_known = UNCOMPRESSED.match(head) or head.startswith((b"fLaC", b"OggS"))
    may_be_mp3 = not is_known and bool(start or spans.MPEG_FRAME.match(head))
    if len(parts) == 1:
        return _decode_part(parts[0], may_be_mp3, start_s, end_s)
    return _decode_joined(parts, may_be_mp3, start_s, end_s)


def _parts(file: BinaryIO, head: bytes, span: Span) -> Sequence[Span]:
    if UNCOMPRESSED.match(head):
        return [with_true_size(file, span)]
    if head.startswith(b"OggS"):
        return spans.ogg_parts(span)
    # FFmpeg shortens the length of a cut AVI or ASF file to fit, so only the size shows the cut.
    if size := _AVI_SIZE.match(head) or _ASF_SIZE.match(head):
        promised = int.from_bytes(size[1], "little")
        if promised > span.end and promised != 2**32 - 1:
            raise AudioError(f"truncated: its header promises {promised} bytes, it has {span.end}")
    is_mp3 = spans.MPEG_FRAME.match(head)
    if is_mp3 or head.startswith(b"fLaC"):
        span = span._replace(end=max(spans.before_tags(file, span.end), span.start + 1))
    return spans.mp3_parts(file, span) if is_mp3 else [span]


def _decode_part(part: Span, may_be_mp3: bool, start_s: float, end_s: float | None) -> Decoded:
    if not may_be_mp3 and (decoded := libsndfile.decode_span(part, start_s, end_s)):
        return decoded
    from lscnet_jax.audio import ffmpeg

    return ffmpeg.decode_span(part, start_s, end_s)


@functools.lru_cache(2**14)
def _rate_and_length(part: Span, may_be_mp3: bool) -> tuple[int, float]:
    rate_hz, seconds, blocks = _decode_part(part, may_be_mp3, 0, None)
    return rate_hz, seconds or sum(map(len, blocks)) / rate_hz


def _decode_joined(
    parts: Sequence[Span], may_be_mp3: bool, start_s: float, end_s: float | None
) -> Decoded:
    rates_hz, lengths_s = zip(*(_rate_and_length(part, may_be_mp3) for part in parts), strict=True)

    def blocks() -> Iterator[np.ndarray]:
        offset_s = 0.0
        for part, length_s in zip(parts, lengths_s, strict=True):
            from_s = max(start_s - offset_s, 0)
            to_s = None if end_s is None or end_s - offset_s >= length_s else end_s - offset_s
            if from_s < (length_s if to_s is None else to_s):
                decoded = _decode_part(part, may_be_mp3, from_s, to_s)
                yield from at_rate(decoded.blocks, decoded.rate_hz, rates_hz[0])
            offset_s += length_s

    return Decoded(rates_hz[0], sum(lengths_s), blocks())
