"""Decoding with libsndfile, the fastest way for the formats that it knows."""

import contextlib
import errno
import functools
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from lscnet_jax.audio.decoded import BLOCK_SECONDS, Decoded, Span, truncated
from lscnet_jax.audio.mixing import float_full_scale
from lscnet_jax.audio.spans import read_at
from lscnet_jax.errors import AudioError

_MAX_BLOCK_VALUES = 2**22
_MAX_VORBIS_PAGE_FRAMES = 256 * 2048
_SYSTEM_ERROR = 2
_UNKNOWN_FRAMES = 2**63 - 1


class _SpanFile:
    """A span as a file of its own, with the right size in its header."""

    def __init__(self, file: BinaryIO, span: Span) -> None:
        self._file, self._span, self._position = file, span, span.start
        self.error: OSError | None = None
        """Kept for later, since an exception cannot pass through libsndfile."""

    def tell(self) -> int:
        return self._position - self._span.start

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (self._span.start, self._position, self._span.end)[whence] + offset
        return self.tell()

    def read(self, count: int) -> bytes:
        start = self._position
        try:
            content = read_at(self._file, start, max(min(count, self._span.end - start), 0))
        except OSError as error:
            self.error = error
            return b""
        self._position += len(content)
        field_at, field = self._span.size_field or (0, b"")
        if start < field_at + len(field):
            patched = bytearray(content)
            for index, byte in enumerate(field, field_at - start):
                if 0 <= index < len(patched):
                    patched[index] = byte
            return bytes(patched)
        return content


@contextlib.contextmanager
def _open(span: Span) -> Iterator[soundfile.SoundFile]:
    if span.is_whole_file and not span.size_field:
        # Only text reaches Windows' Unicode call; elsewhere only bytes can hold every name.
        name = span.path if sys.platform == "win32" else os.fsencode(span.path)
        try:
            with soundfile.SoundFile(name) as sound:  # pyright: ignore[reportArgumentType]
                yield sound
        except soundfile.LibsndfileError as error:
            if error.code == _SYSTEM_ERROR:
                raise OSError(errno.EIO, os.strerror(errno.EIO)) from None
            raise
        return
    with Path(span.path).open("rb") as file:
        view = _SpanFile(file, span)
        try:
            with soundfile.SoundFile(view, "r") as sound:  # pyright: ignore[reportArgumentType]
                yield sound
        finally:
            if view.error:
                raise view.error


def _seek(sound: soundfile.SoundFile, frame: int) -> None:
    if sound.subtype != "VORBIS":
        sound.seek(frame)
        return
    # A seek into the last Ogg page lands in the wrong place, so we read up to there.
    before_last_page = max(sound.frames - _MAX_VORBIS_PAGE_FRAMES, 0)
    sound.read(frame - sound.seek(min(frame, before_last_page)), "float32")


def _read(sound: soundfile.SoundFile, first: int, stop: int) -> Iterator[np.ndarray]:
    size = min(BLOCK_SECONDS * sound.samplerate, _MAX_BLOCK_VALUES // sound.channels)
    dtype = "int16" if sound.subtype == "PCM_16" else "float32"
    position = first
    if 0 < first < stop:
        _seek(sound, first)
    while position < stop:
        block = sound.read(min(size, stop - position), dtype, always_2d=True)
        if not len(block):
            raise truncated(position / sound.samplerate, sound.frames / sound.samplerate)
        position += len(block)
        yield block


@functools.lru_cache(4096)
def _full_scale(span: Span) -> float:
    """Taken from the whole file, so that a quiet segment has the same scale as a loud one."""
    with _open(span) as sound:
        return float_full_scale(_read(sound, 0, sound.frames))


def decode_span(span: Span, start_s: float, end_s: float | None) -> Decoded | None:
    """The audio, or None if libsndfile does not know its format or its length."""
    with contextlib.ExitStack() as opening:
        try:
            sound = opening.enter_context(_open(span))
        except soundfile.LibsndfileError:
            return None
        is_over_4_gib = span.size_field and span.size_field[1] == b"\xff" * 4
        if sound.frames == _UNKNOWN_FRAMES or is_over_4_gib:
            return None
        opened = opening.pop_all()
    rate_hz = sound.samplerate

    def blocks() -> Iterator[np.ndarray]:
        stop = sound.frames if end_s is None else min(round(end_s * rate_hz), sound.frames)
        try:
            with opened:
                full_scale = _full_scale(span) if sound.subtype in ("FLOAT", "DOUBLE") else 1
                for block in _read(sound, round(start_s * rate_hz), stop):
                    yield block if full_scale == 1 else block / full_scale
        except soundfile.LibsndfileError as error:
            raise AudioError(f"truncated or damaged: {error.error_string}") from None

    return Decoded(rate_hz, sound.frames / rate_hz, blocks())
