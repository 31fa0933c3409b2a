"""Spectrograms beside their harmonic, percussive and residual parts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import SubFigure

from lscnet_jax.config import FeatureConfig
from lscnet_jax.features.spectrogram import mel_edges_hz
from lscnet_jax.reporting import figures

_COLUMNS = 800
_RANGE_DB = 80
_STFT_TITLES = ("STFT", "Harmonic (C_SH)", "Percussive (C_SP)")
_MEL_TITLES = ("Mel", "Harmonic (C_MSH)", "Percussive (C_MSP)", "Residual (C_MSR)")


class Panels(NamedTuple):
    name: str
    seconds: float
    stft: np.ndarray
    mel: np.ndarray
    """Each (time, frequency, part), in dB."""


def narrowed(pieces: Iterable[np.ndarray]) -> np.ndarray:
    """Frames that arrive in pieces, merged by maxima into no more than a picture can show."""
    held, owners, step, seen = [], np.zeros(0, int), 1, 0
    for piece in pieces:
        owners = np.concatenate([owners, seen + np.arange(len(piece))])
        seen += len(piece)
        while seen > 2 * _COLUMNS * step:
            step *= 2
        starts = np.flatnonzero(np.diff(owners // step, prepend=-1))
        held, owners = [np.maximum.reduceat(np.concatenate([*held, piece]), starts)], owners[starts]
    return held[0]


def _draw(figure: SubFigure, panels: Panels, config: FeatureConfig) -> None:
    figure.suptitle(figures.short(panels.name, 100), fontweight="bold")
    grid, top_khz = figure.subplots(2, 4, sharex=True, sharey="row"), config.sample_rate_hz / 2000
    grid[0, 3].set_axis_off()
    for row, parts, titles in ((0, panels.stft, _STFT_TITLES), (1, panels.mel, _MEL_TITLES)):
        extent = (0, panels.seconds, *((0, top_khz) if row == 0 else (-0.5, config.bands - 0.5)))
        for column, title in enumerate(titles):
            grid[row, column].imshow(
                (parts[..., column] - parts.max()).T,
                origin="lower",
                aspect="auto",
                extent=extent,
                cmap="magma",
                clim=(-_RANGE_DB, 0),
            )
            grid[row, column].set(title=title, xlabel="Time (s)" if row else "")
        grid[row, 0].set_ylabel("Frequency (kHz)")
    bands = np.linspace(0, config.bands - 1, 6).round().astype(int)
    grid[1, 0].set_yticks(
        bands, [f"{hz / 1000:.3g}" for hz in mel_edges_hz(config)[1:][bands].round(-1)]
    )
    bar = grid[0, 3].inset_axes((0.05, 0, 0.06, 1))
    figure.colorbar(grid[0, 0].images[0], cax=bar, label="dB below the row's peak")


def draw_parts(files: Sequence[Panels], config: FeatureConfig, kind: str) -> bytes:
    with figures.new_figure(11, 4.4 * len(files)) as figure:
        for own, panels in zip(
            figure.subfigures(len(files), squeeze=False).flat, files, strict=True
        ):
            _draw(own, panels, config)
        return figures.encoded(figure, kind)
