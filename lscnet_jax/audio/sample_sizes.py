"""The true size of the samples in WAV, RF64, Wave64, AIFF, CAF and AU files.

A header's size is stale if the recorder lost power, and a placeholder if the file went through a
pipe. Decoders either trust it, or read on through the metadata that follows the samples.
"""

import re
from typing import BinaryIO, Literal, NamedTuple

from lscnet_jax.audio.decoded import Span
from lscnet_jax.audio.spans import before_tags, has_only_zeros, read_at
from lscnet_jax.errors import AudioError

METADATA = re.compile(
    rb"LIST|list|id3 |ID3[ \2-\4]|guan|wamd|cue |bext|iXML|axml|_PMX|smpl|JUNK|junk|PAD |FLLR"
    rb"|ANNO|NAME|MARK|COMT|APPL|info|free"
)
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_SEARCH_BYTES = 2**20
_STRAY_BYTES = 1024
"""Up to this much after the samples is taken for a writer's litter, not for more samples."""
_MAX_CHUNKS = 10_000


class _Layout(NamedTuple):
    order: Literal["little", "big"]
    first_chunk: int
    samples_name: bytes = b"data"
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counted_header_bytes: int = 0

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size_bytes

    def body_bytes(self, header: bytes) -> int:
        size = int.from_bytes(header[self.name_bytes :], self.order)
        return max(size - self.counted_header_bytes, 0)

    def padded(self, size: int) -> int:
        return size + -size % self.alignment


_WAV = _Layout("little", 12)
_WAVE64 = _Layout("little", 40, name_bytes=16, size_bytes=8, alignment=8, counted_header_bytes=24)
_LAYOUTS = {
    b"RIFF": _WAV,
    b"RF64": _WAV,
    b"BW64": _WAV,
    b"RIFX": _Layout("big", 12),
    b"riff": _WAVE64,
    b"FORM": _Layout("big", 12, samples_name=b"SSND"),
    b"caff": _Layout("big", 8, size_bytes=8, alignment=1),
    b".snd": _Layout("big", 0, alignment=1),
}
UNCOMPRESSED = re.compile(rb"(?s)(?:RIF[FX]|RF64|BW64)....WAVE|FORM....AIF|riff\.|caff|\.snd")


class _Samples(NamedTuple):
    start: int
    size_at: int
    size_bytes: int


def _find_samples(file: BinaryIO, span: Span, magic: bytes) -> _Samples | None:
    layout = _LAYOUTS[magic]
    if magic == b".snd":
        offset = int.from_bytes(read_at(file, span.start + 4, 4))
        return _Samples(span.start + offset, span.start + 8, 4)
    position = span.start + layout.first_chunk
    for _ in range(_MAX_CHUNKS):
        if position + layout.header_bytes > span.end:
            break
        header = read_at(file, position, layout.header_bytes)
        position += layout.header_bytes
        if header.startswith(layout.samples_name):
            if magic in (b"RF64", b"BW64"):
                return _Samples(position, span.start + 28, 8)  # In the ds64 chunk.
            return _Samples(position, position - layout.size_bytes, layout.size_bytes)
        position += layout.padded(layout.body_bytes(header))
    return None


def _is_placeholder(size: int) -> bool:
    """Writers that cannot know the size put a number at or just under 2 GiB or 4 GiB, or more."""
    near_limit = any(limit - 2**16 - 64 <= size <= limit + 64 for limit in (2**31, 2**32))
    sox_aiff = abs(size - 0x7F000000) <= 64
    return near_limit or sox_aiff or size >= 2**48


def _chunks_fill(file: BinaryIO, position: int, end: int, layout: _Layout) -> bool:
    """Whether there are only whole chunks, and perhaps zeros, from `position` to `end`."""
    for _ in range(_MAX_CHUNKS):
        if position >= end:
            return position - end < layout.alignment
        header = read_at(file, position, layout.header_bytes)
        if not _CHUNK_NAME.match(header):
            break
        position += layout.header_bytes + layout.padded(layout.body_bytes(header))
    return has_only_zeros(file, position, end)


def _samples_go_on(file: BinaryIO, start: int, size: int, end: int, layout: _Layout) -> bool:
    """Whether what follows the `size` bytes from `start` is more samples."""
    # Not every writer pads a chunk of odd size.
    for position in (start + size, start + layout.padded(size)):
        following = read_at(file, position, 12)
        if UNCOMPRESSED.match(following):
            raise AudioError("it is several files joined byte by byte: split it, or join the sound")
        if METADATA.match(following) or _chunks_fill(file, position, end, layout):
            return False
    return end - start - size > _STRAY_BYTES


def _before_metadata(file: BinaryIO, start: int, end: int, layout: _Layout) -> int:
    """Where samples of unknown size end."""
    start = max(start, end - _SEARCH_BYTES)
    for name in METADATA.finditer(read_at(file, start, end - start)):
        position = start + name.start()
        if re.match(rb"ID3[\2-\4]", name[0]):
            if read_at(file, position + 4, 3) == bytes(3):
                return position
        elif _chunks_fill(file, position, end, layout):
            return position
    return end


def with_true_size(file: BinaryIO, span: Span) -> Span:
    """The span of a file that matches `UNCOMPRESSED`, with its size corrected if it is wrong."""
    magic = read_at(file, span.start, 4)
    layout, samples = _LAYOUTS[magic], _find_samples(file, span, magic)
    if samples is None or samples.start > span.end:
        return span
    field = int.from_bytes(read_at(file, samples.size_at, samples.size_bytes), layout.order)
    promised, found = max(field - layout.counted_header_bytes, 0), span.end - samples.start
    if promised == found:
        return span

    end = max(before_tags(file, span.end), samples.start)
    if promised > found:
        # Some writers count the header among the samples.
        excess, header_bytes = promised - found, samples.start - span.start
        counts_header = excess <= 64 or excess in (header_bytes, header_bytes - 8)
        if not (counts_header or _is_placeholder(promised)):
            raise AudioError(f"truncated: its header promises {promised} bytes, it has {found}")
    elif promised > 8 and not _samples_go_on(file, samples.start, promised, end, layout):
        # libsndfile reads a Wave64 file to its end, whatever is there.
        return span._replace(end=samples.start + promised) if layout is _WAVE64 else span

    end = _before_metadata(file, samples.start, end, layout)
    size = min(end - samples.start + layout.counted_header_bytes, 256**samples.size_bytes - 1)
    field_bytes = size.to_bytes(samples.size_bytes, layout.order)
    return span._replace(end=end, size_field=(samples.size_at, field_bytes))
