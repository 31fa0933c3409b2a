"""A recording's acoustic sketch: a few landmarks that survive gain, codecs, resampling and cuts.

A landmark is a moment at which the sound peaks, with 64 bits that describe the spectrum there.
The frames are placed by the sound and not on a grid, so a copy has the same ones wherever it was
cut. Everything is laid out in seconds and hertz, so that any two sample rates can be compared.
Sketches are stored in runs and bundles: after a change here, those would match nothing.
"""

import base64
import functools
from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

LANDMARK = np.dtype([("time_ms", "<u4"), ("code", "<u8")])
MOST_LANDMARKS = 4096
_LEAST_LANDMARKS, _LANDMARKS_PER_SECOND = 20, 4
_CHUNK_SECONDS = 10
_LOWEST_RATE_HZ = 4000

_ENVELOPE_BANDS_HZ = (450, 900, 1600)
_HOP_S, _HOPS_PER_WINDOW = 0.002, 4
_HOPS_PER_CELL = 8
_HOPS_PER_PRODUCT = 8 * _HOPS_PER_CELL  # Products this small do not wake BLAS's threads.
_QUIETEST_POWER = 1e-10  # Above the dither of 16-bit audio.
_LEAST_RISE = 1.2

_FRAME_S = 0.04
_FRAME_STARTS_S = (-0.03, -0.01)
_FIRST_BIN = 8
_LEAST_CONTRAST = 0.02

Samples = Float[np.ndarray, " samples"]


@functools.cache
def _band_filters(rate_hz: int) -> Float[np.ndarray, "taps hop"]:
    """Each band's windowed cosine and sine, cut into hops: (part of window, filter) by sample."""
    hop = round(_HOP_S * rate_hz)
    size = hop * _HOPS_PER_WINDOW
    phases = 2 * np.pi * np.outer(_ENVELOPE_BANDS_HZ, np.arange(size) / rate_hz)
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    filters = np.concatenate([np.cos(phases), np.sin(phases)]) * window
    filters -= filters.sum(axis=1, keepdims=True) * window / window.sum()  # Deaf to a DC offset.
    by_part = filters.reshape(-1, _HOPS_PER_WINDOW, hop).swapaxes(0, 1)
    return (by_part.reshape(-1, hop) / window.sum()).astype(np.float32)


def _envelope(samples: Samples, filters: np.ndarray) -> Float[np.ndarray, " hops"]:
    """The power in the bands, of a window that starts at each hop."""
    hop = filters.shape[1]
    count = len(samples) // hop
    whole = count - count % _HOPS_PER_PRODUCT
    hops = samples[: count * hop].reshape(count, hop)
    products = np.empty((len(filters), count), np.float32)
    np.matmul(
        filters,
        hops[:whole].reshape(-1, _HOPS_PER_PRODUCT, hop).swapaxes(1, 2),
        out=products[:, :whole].reshape(len(filters), -1, _HOPS_PER_PRODUCT).swapaxes(0, 1),
    )
    products[:, whole:] = filters @ hops[whole:].T
    parts = products.reshape(_HOPS_PER_WINDOW, -1, count)
    windows = count - _HOPS_PER_WINDOW + 1
    bands = parts[0, :, :windows]
    for part in range(1, _HOPS_PER_WINDOW):
        bands += parts[part, :, part : part + windows]
    return np.einsum("bt,bt->t", bands, bands)


def _peaks(envelope: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The places, in hops, of the peaks that lie farthest from a higher one, and how far that is.

    A shorter cut of the same sound so keeps the same peaks, and adds lesser ones.
    """
    cells = envelope[: len(envelope) // _HOPS_PER_CELL * _HOPS_PER_CELL].reshape(-1, _HOPS_PER_CELL)
    places = cells.argmax(axis=1) + np.arange(0, cells.size, _HOPS_PER_CELL)
    heights = envelope[places]
    before, own, after = heights[:-2], heights[1:-1], heights[2:]
    is_peak = (own > np.maximum(before, _QUIETEST_POWER)) & (own >= after)
    # The ripples of a steady tone tell nothing about which recording it is.
    places = places[1:-1][is_peak & (own > _LEAST_RISE * np.minimum(before, after))]
    heights, short = envelope[places], places.astype(np.int16)
    distances = np.where(heights > heights[:, None], np.abs(short - short[:, None]), len(envelope))
    reach = distances.min(axis=1, initial=len(envelope))
    kept = np.sort(np.argsort(-reach, kind="stable")[:most])
    places = places[kept]
    left, top, right = envelope[places - 1], envelope[places], envelope[places + 1]
    vertex = (left - right) / (2 * ((left - top) + (right - top)))  # Of a parabola through them.
    return places + vertex, reach[kept]


@functools.cache
def _frame_window(rate_hz: int) -> np.ndarray:
    return np.hanning(round(_FRAME_S * rate_hz)).astype(np.float32)


def _codes(
    samples: Samples, starts: np.ndarray, window: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of frames' code, and whether it has detail enough to tell recordings apart.

    A bit says whether a bin gains more from the first frame to the second than the next bin does.
    """
    frames = sliding_window_view(samples, len(window))[starts] * window
    spectra = np.abs(np.fft.rfft(frames, norm="ortho")[..., _FIRST_BIN : _FIRST_BIN + 65])
    first, second = spectra[:, 0], spectra[:, 1]
    own, next_bin = second[:, :-1] * first[:, 1:], second[:, 1:] * first[:, :-1]
    # Where most bins gain alike, as at the bare edge of a synthetic beep, the bits mean nothing.
    is_clear = np.abs(own - next_bin) > _LEAST_CONTRAST * (own + next_bin)
    return np.packbits(own > next_bin, axis=1).view("<u8")[:, 0], is_clear.sum(axis=1) >= 32


def _landmarks(samples: Samples, rate_hz: int, start_s: float) -> tuple[np.ndarray, np.ndarray]:
    """A chunk's landmarks in order of time, and the reach of each."""
    filters, window = _band_filters(rate_hz), _frame_window(rate_hz)
    most = max(_LEAST_LANDMARKS, round(_LANDMARKS_PER_SECOND * len(samples) / rate_hz))
    places, reach = _peaks(_envelope(samples, filters), most)
    times_s = (places + _HOPS_PER_WINDOW / 2) * filters.shape[1] / rate_hz
    starts = np.rint(np.add.outer(times_s, _FRAME_STARTS_S) * rate_hz).astype(int)
    fits = (starts[:, 0] >= 0) & (starts[:, 1] + len(window) <= len(samples))
    landmarks = np.empty(np.count_nonzero(fits), LANDMARK)
    landmarks["time_ms"] = np.rint(1000 * (start_s + times_s[fits]))
    landmarks["code"], is_detailed = _codes(samples, starts[fits], window)
    return landmarks[is_detailed], reach[fits][is_detailed]


class Sketcher:
    """Sketches one recording as its blocks pass by, holding a chunk of it at a time."""

    def __init__(self, rate_hz: int) -> None:
        self._rate_hz = rate_hz
        self._held: list[Samples] = []
        self._found: list[tuple[np.ndarray, np.ndarray]] = []

    def passing(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """The same blocks. Their sizes have no effect on the sketch."""
        size = _CHUNK_SECONDS * self._rate_hz
        count = 0
        for block in blocks:
            yield block
            self._held.append(block)
            count += len(block)
            if count >= size:
                samples, count = np.concatenate(self._held), count % size
                for start in range(0, len(samples) - count, size):
                    self._add(samples[start : start + size])
                self._held = [samples[len(samples) - count :]]

    def _add(self, chunk: Samples) -> None:
        if self._rate_hz >= _LOWEST_RATE_HZ and len(chunk) > 2 * _FRAME_S * self._rate_hz:
            self._found.append(_landmarks(chunk, self._rate_hz, _CHUNK_SECONDS * len(self._found)))

    def sketch(self) -> str:
        """The landmarks as text, once all blocks have passed. Silence and tones have none."""
        if self._held:
            self._add(np.concatenate(self._held))
            self._held = []
        if not self._found:
            return ""
        landmarks, reach = map(np.concatenate, zip(*self._found, strict=True))
        if len(landmarks) > MOST_LANDMARKS:
            landmarks = landmarks[np.sort(np.argsort(-reach, kind="stable")[:MOST_LANDMARKS])]
        return base64.b64encode(landmarks.tobytes()).decode()


def landmarks_of(sketch: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(sketch), LANDMARK)
