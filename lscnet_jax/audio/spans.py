"""Where the audio lies in a file: between its tags, and in several parts if files were joined."""

import functools
import re
from pathlib import Path
from typing import BinaryIO

from lscnet_jax.audio.decoded import Span
from lscnet_jax.errors import AudioError

MPEG_FRAME = re.compile(rb"\xff[\xe0-\xff]")
_ID3V1_BYTES, _ID3V2_HEADER_BYTES, _APE_FOOTER_BYTES = 128, 10, 32
_OGG_FIRST_PAGE, _OGG_LAST_PAGE, _OGG_HEADER_BYTES = 2, 4, 27
_SEARCH_BYTES = 2**20


def read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(max(position, 0))
    return file.read(count)


def _id3v2_bytes(header: bytes) -> int:
    """A whole tag's size, from its header or footer, which holds seven bits of it in each byte."""
    body = sum(byte << 7 * place for place, byte in enumerate(reversed(header[6:10])))
    has_footer = bool(header[5] & 0x10)
    return body + _ID3V2_HEADER_BYTES * (1 + has_footer)


def after_tags(file: BinaryIO, position: int) -> int:
    """The first position from `position` on where no ID3 or APE tag starts."""
    while len(header := read_at(file, position, 16)) == 16:
        if header.startswith(b"ID3"):
            position += _id3v2_bytes(header)
        elif header.startswith(b"TAG"):
            position += _ID3V1_BYTES
        elif header.startswith(b"APETAGEX"):
            position += _APE_FOOTER_BYTES + int.from_bytes(header[12:], "little")
        else:
            break
    return position


def before_tags(file: BinaryIO, end: int) -> int:
    """The last position up to `end` where no ID3 or APE tag ends."""
    while end > _ID3V1_BYTES:
        tail = read_at(file, end - _ID3V1_BYTES, _ID3V1_BYTES)
        ape, id3v2 = tail[-_APE_FOOTER_BYTES:], tail[-_ID3V2_HEADER_BYTES:]
        if ape.startswith(b"APETAGEX"):
            has_header = bool(ape[23] & 0x80)
            size = int.from_bytes(ape[12:16], "little") + has_header * _APE_FOOTER_BYTES
        elif id3v2.startswith(b"3DI\4"):
            size = _id3v2_bytes(id3v2)
        else:
            size = _ID3V1_BYTES if tail.startswith(b"TAG") else 0
        if not 0 < size < end:
            break
        end -= size
    return end


def has_only_zeros(file: BinaryIO, start: int, end: int) -> bool:
    pieces = (
        read_at(file, position, min(_SEARCH_BYTES, end - position))
        for position in range(start, end, _SEARCH_BYTES)
    )
    return all(piece == bytes(len(piece)) for piece in pieces)


def mp3_bytes(file: BinaryIO, start: int) -> int | None:
    """An MP3 stream's size, if it begins with a Xing header that gives both size and length."""
    header = re.search(
        rb"(?s)(?:Xing|Info)\0\0\0[\3\7\x0b\x0f]....(....)", read_at(file, start, 56)
    )
    return int.from_bytes(header[1]) if header else None


def mp3_parts(file: BinaryIO, span: Span) -> list[Span]:
    """Tagged MP3 files that were joined, apart, so that each sheds its encoder's padding."""
    parts = []
    while size := mp3_bytes(file, span.start):
        end = span.start + size
        following = after_tags(file, end)
        is_tagged = read_at(file, end, 3) == b"ID3"
        if not (is_tagged and following < span.end and mp3_bytes(file, following)):
            break
        parts.append(span._replace(end=end))
        span = span._replace(start=following)
    return [*parts, span]


@functools.lru_cache(1024)
def ogg_parts(span: Span) -> tuple[Span, ...]:
    """The links of an Ogg chain, of which libsndfile would read only the first."""
    parts: list[Span] = []
    position = start = span.start
    open_streams = 0
    with Path(span.path).open("rb") as file:
        while position < span.end:
            page = read_at(file, position, _OGG_HEADER_BYTES + 255)
            if len(page) < _OGG_HEADER_BYTES or not page.startswith(b"OggS"):
                # Pass over junk: the decoder tells whether any audio is missing there.
                skipped = read_at(file, position + 1, _SEARCH_BYTES).find(b"OggS")
                position += 1 + (_SEARCH_BYTES - 4 if skipped < 0 else skipped)
                continue
            flags, segments = page[5], page[26]
            if flags & _OGG_FIRST_PAGE:
                start = start if open_streams else position
                open_streams += 1
            position += _OGG_HEADER_BYTES + segments + sum(page[_OGG_HEADER_BYTES:][:segments])
            if flags & _OGG_LAST_PAGE and open_streams and position <= span.end:
                open_streams -= 1
                if not open_streams:
                    parts.append(span._replace(start=start, end=position))
    if open_streams or not parts:
        raise AudioError("truncated: the Ogg stream has no end")
    return tuple(parts)
