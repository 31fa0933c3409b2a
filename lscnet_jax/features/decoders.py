"""Audio files as blocks of samples: libsndfile where it knows the format, else FFmpeg."""

import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from lscnet_jax.errors import AudioError

BLOCK_SECONDS = 20
_MAX_BLOCK_VALUES = 2**22
# Programs that write a WAV file to a pipe cannot know its size, and put one of these instead.
_UNKNOWN_SIZES = (0xFFFFFFFF, 0x7FFFF000)
# Naming the containers keeps FFmpeg from following a playlist to other files or the network.
_CONTAINERS = "mp3,mov,mp4,m4a,3gp,aac,matroska,webm,ogg,wav,caf,amr,asf"


class Decoded(NamedTuple):
    rate_hz: int
    seconds: float
    """The whole file's length as its header gives it, or 0."""
    blocks: Iterator[np.ndarray]
    """Samples as (samples, channels), float32 or int16."""


def decode(path: str, start_s: float = 0, end_s: float | None = None) -> Decoded:
    """Open a file by its content, whatever its extension."""
    if not Path(path).is_file():
        raise AudioError("a folder with no audio" if Path(path).is_dir() else "no such file")
    if not Path(path).stat().st_size:
        raise AudioError("the file is empty")
    with Path(path).open("rb") as raw:
        # libsndfile guesses an MP3's length and stops there, so those go to FFmpeg.
        is_mp3 = re.match(rb"ID3|\xff[\xe0-\xff]", raw.read(3))
    name: Any = path.encode(errors="surrogateescape")
    try:
        if not is_mp3:
            return _with_libsndfile(soundfile.SoundFile(name), start_s, end_s)
    except soundfile.LibsndfileError:
        pass
    return _with_ffmpeg(path, start_s, end_s)


def _truncated(found_s: float, promised_s: float) -> AudioError:
    return AudioError(f"truncated: the audio stops at {found_s:.2f} s of {promised_s:.2f} s")


def _with_libsndfile(file: soundfile.SoundFile, start_s: float, end_s: float | None) -> Decoded:
    # libsndfile reads a cut file without complaint, and says so only in its log.
    report, rate = file.extra_info, file.samplerate
    if sizes := re.search(r"^ *(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", report, re.M):
        promised, found = map(int, sizes.groups())
        if promised > found + 8 and promised not in _UNKNOWN_SIZES:
            raise AudioError(f"truncated: its header promises {promised} bytes, it has {found}")
    if file.format == "OGG" and re.search(
        "Junk after the last page|lacks an end-of-stream", report
    ):
        raise AudioError("truncated: the Ogg stream has no end")

    def blocks() -> Iterator[np.ndarray]:
        position = round(start_s * rate)
        stop = file.frames if end_s is None else min(round(end_s * rate), file.frames)
        size = min(BLOCK_SECONDS * rate, _MAX_BLOCK_VALUES // file.channels)
        dtype = "int16" if file.subtype == "PCM_16" else "float32"
        with file:
            try:
                if 0 < position < stop:
                    file.seek(position)
                while position < stop:
                    block = file.read(min(size, stop - position), dtype, always_2d=True)
                    if not len(block):
                        raise _truncated(position / rate, file.frames / rate)
                    position += len(block)
                    yield block
            except soundfile.LibsndfileError as error:
                raise AudioError(f"truncated or damaged: {error.error_string}") from None

    return Decoded(rate, file.frames / rate, blocks())


def _with_ffmpeg(path: str, start_s: float, end_s: float | None) -> Decoded:
    import av
    from av.error import FFmpegError

    # PyAV 18, the last for Python 3.11, must be told to pass over tags that are not UTF-8.
    lenient: Any = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        options = {"format_whitelist": _CONTAINERS}
        container = av.open(f"file:{path}", options=options, **lenient)
    except FFmpegError:
        raise AudioError("not audio in a known format, or cut short") from None
    if not container.streams.audio or not container.streams.audio[0].codec_context:
        raise AudioError("the file has no audio track")
    stream = container.streams.audio[0]
    rate, tick = stream.codec_context.sample_rate, float(stream.time_base or 0)
    # An MP3 without a length header, or raw AAC, has only a guess at its length.
    guessed = container.format.name in ("mp3", "aac", "amr") and not stream.start_time
    seconds = 0 if guessed else (stream.duration or 0) * tick

    def blocks() -> Iterator[np.ndarray]:
        first, stop = round(start_s * rate), math.inf if end_s is None else round(end_s * rate)
        origin = (stream.start_time or 0) * tick
        resampler = av.AudioResampler("fltp", rate=rate, frame_size=2**14)
        position: int | None = 0
        with container:
            try:
                if start_s > 2:  # Start a little early: a lossy decoder needs time to settle.
                    container.seek(int((origin + start_s - 1) / tick), stream=stream)
                    position = None
                for frame in itertools.chain(container.decode(stream), [None]):
                    if position is None:
                        position = round(((frame.time or 0) - origin) * rate) if frame else 0
                    for converted in resampler.resample(frame):
                        block = converted.to_ndarray().T
                        yield block[
                            max(first - position, 0) : int(min(stop - position, len(block)))
                        ]
                        position += len(block)
                        if position >= stop:
                            return
            except (FFmpegError, ValueError) as error:
                raise AudioError(
                    f"truncated or damaged: {getattr(error, 'strerror', error)}"
                ) from None
        # A header's length includes the encoder's padding, of up to three frames.
        if position is not None and position < seconds * rate - 4096:
            raise _truncated(position / rate, seconds)

    return Decoded(rate, seconds, blocks())
