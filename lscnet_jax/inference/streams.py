"""Events in audio that arrives as it is recorded."""

import numpy as np
import soxr
from numpy.typing import ArrayLike

from lscnet_jax.audio.recording import check_rate, pushed_as_mono
from lscnet_jax.errors import ConfigError
from lscnet_jax.features.frontend import front_end
from lscnet_jax.features.pieces import Cutter, Piece
from lscnet_jax.features.windows import WindowCutter
from lscnet_jax.inference.scoring import Scorer
from lscnet_jax.tasks.cells import CellMaker
from lscnet_jax.tasks.events import Event, EventFinder

_MOST_FRAMES_AT_ONCE = 1024


class Stream:
    """Gives a timeline's events, however the audio is cut. Get one from `Classifier.stream`."""

    def __init__(
        self,
        sample_rate_hz: int,
        scorer: Scorer,
        cells: CellMaker,
        finder: EventFinder,
        embed: bool,
    ) -> None:
        check_rate(sample_rate_hz)
        features = scorer.blueprint.features
        self._scorer, self._cells, self._finder, self._embed = scorer, cells, finder, embed
        self._front, self._pieces = front_end(features), Cutter(features)
        self._windows = WindowCutter(scorer.blueprint.window_frames, scorer.blueprint.least_frames)
        self._rate_hz, self._samples, self._is_closed = sample_rate_hz, 0, False
        rates_hz = (sample_rate_hz, features.sample_rate_hz)
        self._resampler = soxr.ResampleStream(*rates_hz, 1) if len(set(rates_hz)) > 1 else None
        # Compile now, or the first seconds of live audio would wait for it.
        self._front.batch([np.zeros(2, np.float32)])
        list(scorer.run([np.zeros((1, *scorer.blueprint.window_shape))], embed=embed))

    @property
    def open_events(self) -> list[Event]:
        """Those that have begun and not ended."""
        return self._finder.open_events

    def _resample(self, mono: np.ndarray, *, last: bool) -> None:
        self._pieces.add(self._resampler.resample_chunk(mono, last) if self._resampler else mono)

    def _hear(self, piece: Piece, *, last: bool) -> list[Event]:
        [frames] = self._front.batch([piece.samples])
        self._windows.add(frames.cut(piece.start, piece.stop))
        scored = self._scorer.stream_windows(
            [(0, self._windows.take(last=last))], embed=self._embed
        )
        return [event for _, own in scored for event in self._finder.push(self._cells.push(own))]

    def push(self, samples: ArrayLike) -> list[Event]:
        """Take the next samples, mono or (samples, channels). Returns the events that ended."""
        if self._is_closed:
            raise ConfigError("This stream is closed. Open another.")
        mono, ended = pushed_as_mono(samples), []
        self._samples += len(mono)
        self._resample(mono, last=False)
        while self._pieces.frames_ready >= self._windows.frames_wanted:
            frames = min(self._pieces.frames_ready, _MOST_FRAMES_AT_ONCE)
            ended += self._hear(self._pieces.cut(frames), last=False)
        return ended

    def close(self) -> list[Event]:
        """End the audio. Returns the remaining events."""
        was_closed, self._is_closed = self._is_closed, True
        if was_closed or not self._samples:
            return []
        self._resample(np.zeros(0, np.float32), last=True)
        ended = self._hear(self._pieces.rest(), last=True)
        ended += self._finder.push(self._cells.close(self._samples / self._rate_hz))
        return ended + self._finder.close()
