"""Opening a span with FFmpeg, and finding the packet to start a segment from."""

import bisect
import errno
import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av import AudioStream
from av.container import InputContainer
from av.error import FFmpegError

from lscnet_jax.audio.decoded import Span
from lscnet_jax.audio.spans import MPEG_FRAME, read_at
from lscnet_jax.errors import AudioError

BARE_STREAMS = ("mp3", "aac")
"""Formats that are only a row of frames, with neither time stamps nor an index."""
# Naming the containers keeps FFmpeg from following a playlist to other files or the network.
_CONTAINERS = "mp3,aac,ac3,eac3,amr,flac,wv,ogg,wav,w64,aiff,caf,au,mov,matroska,asf,avi,flv,dv,mxf"
_OPTIONS = {
    "format_whitelist": f"{_CONTAINERS},mpeg,mpegts",
    "protocol_whitelist": "file,subfile",
    "indexmem": str(2**28),
}
_LONG_LOOK = {"analyzeduration": str(60 * av.time_base), "probesize": str(2**27)}
# The bits of a frame's second and third bytes that give its sample rate.
_RATE_BITS = {"mp3": 0x1E0C, "aac": 0x003C}
_PACKETS_PER_ENTRY = 64
_SEARCH_BYTES = 2**20
_FRAME_BOUND_S = 0.15
"""No frame lasts longer."""
_ADTS_FRAME = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")


class Track(NamedTuple):
    container: InputContainer
    stream: AudioStream
    delay_s: float = 0

    @property
    def format(self) -> str:
        return self.container.format.name.partition(",")[0]

    @property
    def tick_s(self) -> float:
        return float(self.stream.time_base or 0)

    @property
    def origin_s(self) -> float:
        return (self.stream.start_time or 0) * self.tick_s + self.delay_s


def is_read_failure(error: Exception) -> bool:
    # Parts of FFmpeg answer bad data with -1, which reads as "Operation not permitted".
    return isinstance(error, OSError) and error.errno != errno.EPERM


def _open(span: Span, options: dict[str, str]) -> InputContainer:
    url = f"file:{span.path}"
    if not span.is_whole_file:
        url = f"subfile,,start,{span.start},end,{span.end},,:{url}"
    options = _OPTIONS | options | ({"ignore_length": "1"} if span.size_field else {})
    with Path(span.path).open("rb") as file:
        if _ADTS_FRAME.match(read_at(file, span.start, 2)):
            # The parser is not needed, and loses the packets' positions after a tag or junk.
            options["fflags"] = "+noparse"
    try:
        return av.open(url, container_options=options)
    except FFmpegError as error:
        if is_read_failure(error):
            raise
        raise AudioError("not audio in a known format, or cut short") from None


def open_track(span: Span) -> Track:
    """The first audio track that can be decoded."""
    has_audio = False
    # In an MPEG stream, the sound may start after the few seconds that FFmpeg looks at first.
    for options in ({}, _LONG_LOOK):
        container = _open(span, options)
        for stream in container.streams.audio:
            if stream.codec_context and stream.codec_context.sample_rate:
                return Track(container, stream)
        has_audio = bool(container.streams.audio)
        container.close()
    raise AudioError(
        "its audio is damaged or in an unknown codec"
        if has_audio
        else "the file has no audio track"
    )


def _ticks(packet: av.Packet) -> int:
    # The decoder drops a packet that begins with an ID3v1 tag, without an error.
    return 0 if memoryview(packet)[:3] == b"TAG" else packet.duration or 0


def _id3v1_positions(file: BinaryIO, span: Span, until: int) -> Iterator[int]:
    """Every place before `until` where such a tag may start."""
    for start in range(0, until, _SEARCH_BYTES):
        content = read_at(file, span.start + start, _SEARCH_BYTES + 2)
        yield from (start + tag.start() for tag in re.finditer(b"TAG", content))


def _list_mp3(track: Track, file: BinaryIO, span: Span, until_ticks: int) -> np.ndarray:
    # To seek, FFmpeg lists every packet on the way, several times faster than Python could.
    track.container.seek(until_ticks, stream=track.stream)
    entries = track.stream.index_entries
    kept = (entries[number] for number in range(0, len(entries), _PACKETS_PER_ENTRY))
    index = np.array([(entry.timestamp, entry.pos) for entry in kept], np.int64).reshape(-1, 2)
    for position in _id3v1_positions(file, span, int(index[:, 1].max(initial=0))):
        number = bisect.bisect_left(entries, position, key=lambda entry: entry.pos)
        if number + 1 < len(entries) and entries[number].pos == position:  # See `_ticks`.
            dropped = entries[number + 1].timestamp - entries[number].timestamp
            index[index[:, 1] > position, 0] -= dropped
    return index


def _list_aac(track: Track, until_ticks: int) -> np.ndarray:
    rows, ticks = [], 0
    for number, packet in enumerate(track.container.demux(track.stream)):
        if ticks > until_ticks or not packet.size:
            break
        if not number % _PACKETS_PER_ENTRY:
            rows.append((ticks, packet.pos))
        ticks += packet.duration or 0
    return np.array(rows, np.int64).reshape(-1, 2)


@functools.lru_cache(256)
def _index(span: Span, until_s: int) -> np.ndarray:
    """Rows of (time in ticks, byte position), up to `until_s` or to a change of rate."""
    track = open_track(span)
    until_ticks, rate_bits = int(until_s / track.tick_s), _RATE_BITS[track.format]
    with track.container, Path(span.path).open("rb") as file:
        is_mp3 = track.format == "mp3"
        index = (
            _list_mp3(track, file, span, until_ticks) if is_mp3 else _list_aac(track, until_ticks)
        )
        headers = [read_at(file, span.start + position, 3) for position in index[:, 1].tolist()]
    index = index[[bool(MPEG_FRAME.match(header)) for header in headers]]
    rates = [int.from_bytes(header) & rate_bits for header in headers if MPEG_FRAME.match(header)]
    # FFmpeg's times are wrong after a change of rate: from there on we must decode.
    return index[: next((row for row, rate in enumerate(rates) if rate != rates[0]), None)]


def seek_bare_stream(track: Track, span: Span, time_s: float) -> float:
    """Go to the last frame that starts by `time_s`, and return its time.

    FFmpeg would count frames from the file's start for every segment. Here they are counted once,
    up to a power of four seconds, so that an early segment does not pay for a long file.
    """
    target = int((track.origin_s + time_s) / track.tick_s)
    index = _index(span, 4 ** math.ceil(math.log(time_s + 1, 4)))
    row = np.searchsorted(index[:, 0], target - _FRAME_BOUND_S / track.tick_s) - 1
    if row < 1:
        return 0
    ticks, position = index[row].tolist()
    track.container.seek(position, unsupported_byte_offset=True)
    # Always pass over a packet: FFmpeg trims the encoder's delay off the first after a seek.
    for packet in track.container.demux(track.stream):
        ticks += _ticks(packet)
        may_change_rate = (packet.pos or 0) > index[-1, 1]
        if ticks + (packet.duration or 0) > target or may_change_rate:
            break
    return ticks * track.tick_s - track.origin_s
