"""An item's sound, with some context, and its spectrogram: both small enough to embed."""

import io
from typing import NamedTuple

import av
import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from lscnet_jax.audio.decoded import check_segment
from lscnet_jax.audio.headers import AudioHeader
from lscnet_jax.audio.recording import Recording
from lscnet_jax.reviewing.items import Item

CONTEXT_S = 1.0
LONGEST_S = 10.0
BYTES = 41_000
"""For one item's sound and picture. As Base64, 500 of them stay under 30 MB."""
_PICTURE_BYTES = 12_000
_JPEG_QUALITIES = (70, 50, 35, 20, 10)
_MOST_BITS_PER_S = 64_000
_OPUS_RATES_HZ = (8000, 12000, 16000, 24000, 48000)
_PEAK, _MOST_GAIN = 0.7, 1000
_COLUMNS, _ROWS = 480, 160
_WINDOW_S, _MOST_WINDOW_SAMPLES = 0.023, 2048
_LEAST_RANGE_DB, _MOST_RANGE_DB = 30, 70
_KNEE_HZ = 1500
"""The frequency axis is about linear below this, and logarithmic above."""
_TICKS_HZ = (0, 500, 1000, 2000, 4000, 8000, 16000, 32000, 64000, 128000, 256000)


class Excerpt(NamedTuple):
    start_s: float
    end_s: float
    item_end_s: float
    """Where the item ends, which for a long one is after `end_s`."""
    webm: bytes
    jpeg: bytes
    ticks: list[tuple[int, float]]
    """Frequencies in Hz, each with its height in the picture from 0 to 1."""


def _height(frequency_hz: float, rate_hz: int) -> float:
    return float(np.log1p(frequency_hz / _KNEE_HZ) / np.log1p(rate_hz / 2 / _KNEE_HZ))


def _spectrogram_db(samples: np.ndarray, rate_hz: int) -> np.ndarray:
    """(time, frequency), at the recording's own rate. No model's front end is needed to look."""
    window = int(np.clip(2 ** round(np.log2(rate_hz * _WINDOW_S)), 16, _MOST_WINDOW_SAMPLES))
    # Frames must overlap, or a click could fall between two columns.
    per_column = -(-2 * len(samples) // (window * _COLUMNS))
    centres = (np.arange(_COLUMNS * per_column) + 0.5) * len(samples) / (_COLUMNS * per_column)
    frames = sliding_window_view(np.pad(samples, window // 2), window)[centres.astype(int)]
    spectra = np.abs(np.fft.rfft(frames * np.hanning(window).astype(np.float32)))
    columns = spectra.reshape(_COLUMNS, per_column, -1).max(axis=1)
    edges_hz = _KNEE_HZ * np.expm1(np.arange(_ROWS) / _ROWS * np.log1p(rate_hz / 2 / _KNEE_HZ))
    rows = np.maximum.reduceat(columns, (edges_hz * window / rate_hz).round().astype(int), axis=1)
    return 20 * np.log10(rows + 1e-9)


def _as_jpeg(levels_db: np.ndarray) -> bytes:
    """In grey, which is smaller; the page colours it. Black is the recording's own noise."""
    top_db = levels_db.max()
    range_db = np.clip(top_db - np.percentile(levels_db, 20), _LEAST_RANGE_DB, _MOST_RANGE_DB)
    shades = np.clip(1 + (levels_db - top_db) / range_db, 0, 1) * (np.ptp(levels_db) > 0)
    picture = Image.fromarray((255 * shades.T[::-1]).astype(np.uint8))
    content = io.BytesIO()
    for quality in _JPEG_QUALITIES:
        picture.save(content := io.BytesIO(), "JPEG", quality=quality, optimize=True)
        if content.tell() <= _PICTURE_BYTES:
            break
    return content.getvalue()


def _as_webm(samples: np.ndarray, rate_hz: int, most_bytes: int) -> bytes:
    opus_rate_hz = next((rate for rate in _OPUS_RATES_HZ if rate >= rate_hz), _OPUS_RATES_HZ[-1])
    audible = soxr.resample(samples, rate_hz, opus_rate_hz, "MQ")
    # Field recordings are often too quiet for a laptop's speakers.
    audible *= _PEAK / max(np.abs(audible).max(initial=0), _PEAK / _MOST_GAIN)
    frame = av.AudioFrame.from_ndarray(np.append(audible, np.float32(0))[None], "flt", "mono")
    frame.sample_rate = opus_rate_hz
    options = {"compression_level": "0", "application": "lowdelay", "frame_duration": "60"}
    container_bytes = 2000
    bits_per_s = 8 * (most_bytes - container_bytes) * rate_hz // len(samples)
    content = io.BytesIO()
    with av.open(content, "w", format="webm") as container:
        stream = container.add_stream("libopus", opus_rate_hz, options | {"vbr": "off"})
        stream.cctx.layout, stream.cctx.bit_rate = "mono", min(bits_per_s, _MOST_BITS_PER_S)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return content.getvalue()


def make_excerpt(item: Item, header: AudioHeader) -> Excerpt:
    """Raises AudioError if that part of the file cannot be read."""
    rate_hz, file_s = header
    check_segment(item.start_s, item.end_s, file_s)
    item_end_s = min(item.end_s or file_s, file_s)
    start_s = max(item.start_s - CONTEXT_S, 0)
    end_s = min(item_end_s + CONTEXT_S, start_s + LONGEST_S)
    recording = Recording.from_file(item.path, start_s, end_s if end_s < file_s else None)
    samples, _ = recording.samples(rate_hz)
    samples -= samples.mean()

    jpeg = _as_jpeg(_spectrogram_db(samples, rate_hz))
    webm = _as_webm(samples, rate_hz, BYTES - len(jpeg))
    ticks = [(hz, round(_height(hz, rate_hz), 4)) for hz in _TICKS_HZ if hz <= rate_hz / 2]
    return Excerpt(start_s, start_s + len(samples) / rate_hz, item_end_s, webm, jpeg, ticks)
