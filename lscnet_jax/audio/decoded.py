"""What every decoder takes and gives: a span of a file's bytes, and blocks of samples."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import soxr

from lscnet_jax.errors import AudioError

BLOCK_SECONDS = 20


class Span(NamedTuple):
    """The bytes of a file that hold one audio stream. It can be a key of a cache."""

    path: str
    changed_ns: int
    file_bytes: int
    start: int
    end: int
    size_field: tuple[int, bytes] | None = None
    """Where the header has the wrong size of the samples, and the bytes of the right one."""

    @property
    def is_whole_file(self) -> bool:
        return (self.start, self.end) == (0, self.file_bytes)


class Decoded(NamedTuple):
    rate_hz: int
    seconds: float
    """The whole file's length as its header gives it, or 0."""
    blocks: Iterator[np.ndarray]
    """Samples as (samples, channels), float32 or int16."""


def truncated(found_s: float, promised_s: float) -> AudioError:
    return AudioError(f"truncated: the audio stops at {found_s:.2f} s of {promised_s:.2f} s")


def check_segment(start_s: float, end_s: float | None, file_s: float) -> None:
    # Times are often rounded up a little; more than that is the wrong file or unit.
    if file_s and max(start_s, (end_s or 0) - 0.5) >= file_s:
        raise AudioError(f"the segment lies past the file's end, {file_s:.2f} s")


def at_rate(blocks: Iterable[np.ndarray], from_hz: int, to_hz: int) -> Iterator[np.ndarray]:
    """Blocks of a part of a file, at the rate that the file began with."""
    if from_hz == to_hz:
        yield from blocks
        return
    resampler, block = None, None
    for block in blocks:
        resampler = resampler or soxr.ResampleStream(
            from_hz, to_hz, block.shape[1], block.dtype.name
        )
        yield resampler.resample_chunk(np.ascontiguousarray(block))
    if resampler and block is not None:
        yield resampler.resample_chunk(np.ascontiguousarray(block[:0]), last=True)
