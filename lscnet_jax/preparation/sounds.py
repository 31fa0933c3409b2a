"""Measuring a sample of a data set's sounds: how high they lie, and how long they last."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lscnet_jax.audio.decoders import decode
from lscnet_jax.audio.recording import Recording
from lscnet_jax.datasets.clips import Annotation, Clip, Dataset, is_background
from lscnet_jax.errors import AudioError
from lscnet_jax.system.workers import ordered_map

_SAMPLE = 96
_EXCERPT_S, _AROUND_EVENT_S = 5.0, 0.5
_FRAME_S = 0.012
_ABOVE_FLOOR = 16  # In power. Steady noise passes it once in 65,000 cells.
_SOUNDING = 10**-1.5  # In power, against the loudest frame.


class Sound(NamedTuple):
    label: str
    rate_hz: int
    low_hz: float
    middle_hz: float
    high_hz: float
    """Below these lie a tenth, a half and nine tenths of it."""
    seconds: float


class _Item(NamedTuple):
    label: str
    clip: Clip
    event: Annotation | None


def _sample(dataset: Dataset) -> list[_Item]:
    """Labelled clips and events, as evenly from the classes as they allow."""
    by_class: dict[str, list[_Item]] = defaultdict(list)
    for clip in dataset.clips:
        for label in clip.labels if clip.events is None else ():
            by_class[label].append(_Item(label, clip, None))
        for event in clip.events or ():
            by_class[event.label].append(_Item(event.label, clip, event))
    rng, turns = np.random.default_rng(0), []
    for label, items in sorted(by_class.items()):
        chosen = [] if is_background(label) else rng.permutation(len(items))[:_SAMPLE].tolist()
        turns += [(turn + rng.random(), items[i]) for turn, i in enumerate(chosen)]
    return [item for _, item in sorted(turns, key=lambda pair: pair[0])[:_SAMPLE]]


def _excerpt(item: _Item) -> tuple[np.ndarray, int]:
    """At the file's own rate."""
    clip = item.clip
    rate_hz, file_s, _ = decode(clip.path, 0, None)
    start_s, end_s = clip.start_s, clip.end_s or file_s
    if item.event:
        start_s = clip.start_s + max(item.event.start_s - _AROUND_EVENT_S, 0)
        end_s = min(clip.start_s + item.event.end_s + _AROUND_EVENT_S, end_s)
    recording = Recording.from_file(clip.path, start_s, min(start_s + _EXCERPT_S, end_s))
    return recording.samples(rate_hz)[0], rate_hz


def _loudest_run(envelope: np.ndarray) -> int:
    """The number of frames in the sound that holds the loudest."""
    peak = envelope.argmax()
    quiet = np.concatenate(
        [[-1], np.flatnonzero(envelope < envelope[peak] * _SOUNDING), [len(envelope)]]
    )
    return int(quiet[quiet > peak][0] - quiet[quiet < peak][-1] - 1)


def _measure(item: _Item) -> Sound | None:
    with contextlib.suppress(AudioError, OSError):  # Preparing the shards will name the cause.
        samples, rate_hz = _excerpt(item)
        size = min(2 ** round(np.log2(max(_FRAME_S * rate_hz, 128))), 512)
        frames = samples[: len(samples) // size * size].reshape(-1, size)
        power = np.abs(np.fft.rfft(frames * np.hanning(size))[:, 1:]) ** 2
        if not power.any():
            return None
        hz = np.fft.rfftfreq(size, 1 / rate_hz)[1:]
        # What stands out of each band's own floor is the sound, unless the sound is the floor.
        standing_out = (
            np.maximum(power - _ABOVE_FLOOR * np.median(power, axis=0)[None], 0) * hz[None]
        )
        is_steady = standing_out.sum() < 0.05 * (power * hz[None]).sum()
        totals = np.cumsum((power if is_steady else standing_out).sum(axis=0))
        low, middle, high = np.searchsorted(totals, totals[-1] * np.array([0.1, 0.5, 0.9]))
        seconds = _loudest_run(power[:, low : high + 1].sum(axis=1)) * size / rate_hz
        band_hz = hz[[low, middle, high]].tolist()
        if event := item.event:
            seconds = event.end_s - event.start_s or seconds
        return Sound(item.label, rate_hz, band_hz[0], band_hz[1], band_hz[2], seconds)


def sounds_of(dataset: Dataset) -> Iterator[Sound]:
    return filter(None, ordered_map(_measure, _sample(dataset)))
