"""Decoding with FFmpeg: MP3, AAC, the sound of videos, and whatever libsndfile cannot read."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from av.error import FFmpegError

from lscnet_jax.audio.decoded import Decoded, Span, at_rate, check_segment, truncated
from lscnet_jax.audio.packets import (
    BARE_STREAMS,
    Track,
    is_read_failure,
    open_track,
    seek_bare_stream,
)
from lscnet_jax.audio.spans import after_tags, has_only_zeros, mp3_bytes
from lscnet_jax.errors import AudioError

_LEAD_IN_S = 1
"""A lossy decoder needs time to settle, so a segment is decoded from this much earlier."""
_PADDING_SAMPLES = 4096
"""A header's length may include the encoder's padding, of up to three frames."""
_LENGTH_GUESSED = ("aac", "ac3", "eac3", "amr", "mpeg", "mpegts", "avi", "asf")
_LENGTH_OF_LONGEST_TRACK = ("matroska", "flv")
_SELF_CONTAINED_CODECS = ("mp1", "mp2", "mp3", "aac", "ac3", "eac3")
_MAX_DAMAGED_SHARE, _HARMLESS_BYTES = 0.02, 2048
_LARGEST_MP3_FRAME_BYTES = 2881


def _promised_s(track: Track, span: Span) -> float:
    """The length that the header gives, or 0 where FFmpeg has only a guess."""
    if track.format in _LENGTH_OF_LONGEST_TRACK:
        is_guess = track.stream.duration is not None  # These headers have none for a track.
        return 0 if is_guess else (track.container.duration or 0) / av.time_base
    if track.format == "mp3":
        with Path(span.path).open("rb") as file:
            size = mp3_bytes(file, span.start)
        # If more follows than the header counts, the header is only the first part's.
        if not (span.end - span.start <= size if size else track.stream.start_time):
            return 0
    is_guess = track.format in _LENGTH_GUESSED or span.size_field
    return 0 if is_guess else (track.stream.duration or 0) * track.tick_s


class _Frames:
    """A track's frames, with silence in place of a bad packet, and an account of the damage."""

    def __init__(self, track: Track, span: Span) -> None:
        self._track, self._span = track, span
        self._is_bare = track.format in BARE_STREAMS
        self._sound_bytes = self._damaged_bytes = 0
        self._next_byte: int | None = None
        self.bad_packets = 0
        self.reached_s = 0.0
        """The end of the latest packet of any track, where the header's length is of them all."""
        self.first_frame_s: float | None = None

    def __iter__(self) -> Iterator[av.AudioFrame]:
        container, stream = self._track.container, self._track.stream
        of_all_tracks = self._track.format in _LENGTH_OF_LONGEST_TRACK
        lost_s = 0.0
        for packet in container.demux() if of_all_tracks else container.demux(stream):
            if of_all_tracks and packet.pts is not None:
                end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                self.reached_s = max(self.reached_s, end_s)
            if packet.stream is not stream:
                continue
            try:
                frames = stream.decode(packet)
            except FFmpegError:
                if stream.codec_context.codec.canonical_name not in _SELF_CONTAINED_CODECS:
                    raise
                self.bad_packets += 1
                self._damaged_bytes += 0 if self._is_bare else packet.size
                lost_s += (packet.duration or 0) * self._track.tick_s
                continue
            self._count(packet)
            for frame in frames:
                if self.first_frame_s is None and frame.time is not None:
                    self.first_frame_s = frame.time - lost_s - self._track.origin_s
                if lost_s:
                    yield _silence(frame, lost_s)
                    lost_s = 0
                yield frame
        if self._is_bare:
            self._count_gap(self._span.end - self._span.start, may_be_padding=True)

    def _count(self, packet: av.Packet) -> None:
        size, position = packet.size, packet.pos
        if self._is_bare and size and position is not None:
            end = position + size
            if size > _LARGEST_MP3_FRAME_BYTES:  # The decoder passes over zeros without a word.
                size = len(bytes(packet).lstrip(b"\0"))
            self._count_gap(end - size)
            self._next_byte = end
        self._sound_bytes += size

    def _count_gap(self, end: int, may_be_padding: bool = False) -> None:
        """Count the bytes between the last sound packet and `end`, unless they are tags."""
        if self._next_byte is None or end <= self._next_byte:
            return
        with Path(self._span.path).open("rb") as file:
            start, end = (
                after_tags(file, self._span.start + self._next_byte),
                self._span.start + end,
            )
            if not (may_be_padding and has_only_zeros(file, start, end)):
                self._damaged_bytes += max(end - start, 0)

    def check_damage(self) -> None:
        share = self._damaged_bytes / max(self._damaged_bytes + self._sound_bytes, 1)
        if share > _MAX_DAMAGED_SHARE and self._damaged_bytes > _HARMLESS_BYTES:
            raise AudioError(f"damaged: {share:.0%} of the audio cannot be decoded")


def _silence(like: av.AudioFrame, seconds: float) -> av.AudioFrame:
    frame = av.AudioFrame(like.format, like.layout, max(round(seconds * like.rate), 1))
    frame.rate = like.rate
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return frame


def _gathered(frames: Iterable[av.AudioFrame]) -> Iterator[np.ndarray]:
    """Frames of one rate and layout as fewer, larger blocks of float32."""
    converter = av.AudioResampler("flt", frame_size=2**14)
    for frame in itertools.chain(frames, [None]):
        for block in converter.resample(frame):
            yield block.to_ndarray().reshape(block.samples, -1)


def _blocks(frames: Iterable[av.AudioFrame], rate_hz: int) -> Iterator[np.ndarray]:
    for (frame_rate_hz, *_), alike in itertools.groupby(
        frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)
    ):
        yield from at_rate(_gathered(alike), frame_rate_hz, rate_hz)


def _seek(track: Track, span: Span, start_s: float) -> tuple[Track, float | None]:
    """The track a little before `start_s`, and its time there: None if its frames will tell."""
    if start_s <= 2 * _LEAD_IN_S:
        return track, 0
    if track.format in BARE_STREAMS:
        return track, seek_bare_stream(track, span, start_s - _LEAD_IN_S)
    target = int((track.origin_s + start_s - _LEAD_IN_S) / track.tick_s)
    # Some containers cannot seek, or land late. Their tracks are decoded from the start.
    try:
        if track.format == "asf" and (frame := next(track.container.decode(track.stream), None)):
            # The WMA decoder drops its first frames, which the track's start does not allow for.
            track = track._replace(delay_s=(frame.time or 0) - track.origin_s)
        track.container.seek(target, stream=track.stream)
        landed = next(track.container.demux(track.stream)).pts
        if landed is not None and (landed - target) * track.tick_s < _LEAD_IN_S / 2:
            track.container.seek(target, stream=track.stream)
            return track, None
    except FFmpegError:
        pass
    track.container.close()
    return open_track(span), 0


def _check_complete(track: Track, frames: _Frames, found_s: float, promised_s: float) -> None:
    if track.format in _LENGTH_OF_LONGEST_TRACK:
        is_short = frames.reached_s < promised_s - 0.5
    else:
        # A broken frame takes its neighbour with it, and only one of them is filled in.
        slack = _PADDING_SAMPLES + 1152 * frames.bad_packets
        is_short = found_s < promised_s - slack / track.stream.codec_context.sample_rate
    if is_short:
        raise truncated(found_s, promised_s)


def decode_span(span: Span, start_s: float, end_s: float | None) -> Decoded:
    opened = open_track(span)
    rate_hz, promised_s = opened.stream.codec_context.sample_rate, _promised_s(opened, span)

    def segment(track: Track, time_s: float | None) -> Iterator[np.ndarray]:
        first = round(start_s * rate_hz)
        stop = math.inf if end_s is None else round(end_s * rate_hz)
        if time_s and promised_s:  # After a seek by bytes, FFmpeg leaves the end's padding on.
            stop = min(stop, round(promised_s * rate_hz))
        frames = _Frames(track, span)
        position = None if time_s is None else round(time_s * rate_hz)
        for block in _blocks(frames, rate_hz):
            if position is None:
                position = round((frames.first_frame_s or 0) * rate_hz)
            yield block[max(first - position, 0) : int(max(min(stop - position, len(block)), 0))]
            position += len(block)
            if position >= stop:
                frames.check_damage()
                return
        frames.check_damage()
        found_s = (position or 0) / rate_hz
        _check_complete(track, frames, found_s, promised_s)
        if not promised_s:
            check_segment(start_s, end_s, found_s)

    def blocks() -> Iterator[np.ndarray]:
        track = opened
        try:
            track, time_s = _seek(track, span, start_s)
            yield from segment(track, time_s)
        except (FFmpegError, ValueError) as error:
            if is_read_failure(error):
                raise
            cause = getattr(error, "strerror", error)
            raise AudioError(f"truncated or damaged: {cause}") from None
        finally:
            track.container.close()

    return Decoded(rate_hz, promised_s, blocks())
