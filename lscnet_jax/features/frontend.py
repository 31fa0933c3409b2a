"""The front end: waveforms to features. Preparation, prediction and export all use this one.

Clips are laid end to end and cut into blocks of one fixed size, so that a single compilation
serves every mix of lengths. A long recording is cut into overlapping pieces first.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import max_dim
from jaxtyping import Array, Float

from lscnet_jax.config import MEL_INPUTS, STFT_INPUTS, FeatureConfig
from lscnet_jax.config.parts import is_part
from lscnet_jax.config.sections import EFFICIENTAT
from lscnet_jax.features import efficientat, own, separation, spectrogram
from lscnet_jax.features.frames import FLOOR, LEAST_LEVEL_DB, Frames
from lscnet_jax.features.pieces import Cutter, Piece
from lscnet_jax.features.windows import AnyArray

_BLOCK_SAMPLES = 2**18  # Windowed samples in a block: its FFT stays in a core's cache.
_PIECE_BLOCKS = 4
_BATCH_BLOCKS = 16
# Whole, harmonic, percussive, residual.
_NAMES = {"mel": MEL_INPUTS, "stft": STFT_INPUTS, EFFICIENTAT: (EFFICIENTAT,)}
Spectra = dict[str, Array]


def _project(x: Array, filters: np.ndarray) -> Array:
    return jnp.matmul(x, filters, precision=jax.lax.Precision.HIGHEST)


def _spectra(hops: Array, config: FeatureConfig) -> tuple[Spectra, Array]:
    """The spectrograms that the inputs derive from, and each frame's level."""
    power = spectrogram.power_spectrogram(hops, config)
    stft = power if config.spectrum == "power" else jnp.sqrt(power)
    spectra = {}
    if config.is_efficientat:
        spectra[EFFICIENTAT] = _project(stft, efficientat.mel_filters())
    elif set(config.inputs) - set(MEL_INPUTS):
        spectra["stft"] = stft
    if set(MEL_INPUTS) & set(config.inputs):
        spectra["mel"] = _project(stft, spectrogram.mel_filters(config))
    return spectra, 10 * jnp.log10(
        spectrogram.mean_square(power, config) + 10 ** (LEAST_LEVEL_DB / 10)
    )


def _extended(
    waveform: AnyArray, config: FeatureConfig, xp: ModuleType, maximum: Callable[..., int] = max
) -> tuple[AnyArray, int, int]:
    """The signal to be framed, the zeros that belong before it, and the number of frames."""
    if not config.is_efficientat:
        return waveform, config.window_samples // 2, waveform.shape[0] // config.hop_samples + 1
    signal = efficientat.emphasised(waveform, xp, maximum)
    return signal, 0, (signal.shape[0] - config.window_samples) // config.hop_samples + 1


def _features(padded: Spectra, config: FeatureConfig) -> Array:
    """The inputs in dB, from spectrograms extended in time for the harmonic filter."""
    channels = {}
    for kind, x in padded.items():
        parts = [separation.without_margin(x, config)]
        if set(_NAMES[kind][1:]) & set(config.inputs):
            estimates = separation.medians(x, config)
            parts += separation.soft_parts(parts[0], *estimates, config, residual=kind == "mel")
        if kind == "stft" and not config.keeps_stft_bins:
            parts = [_project(part, spectrogram.linear_filters(config)) for part in parts]
        powers = [part if config.spectrum == "power" else part**2 for part in parts]
        channels |= {
            k: 10 * jnp.log10(v + FLOOR) for k, v in zip(_NAMES[kind], powers, strict=False)
        }
    for name in filter(is_part, config.inputs):
        channels[name] = separation.without_margin(
            own.channel(name, padded["stft"], config), config
        )
    return jnp.stack([channels[name] for name in config.inputs], axis=-1)


def _in_blocks[Tape, Result](
    function: Callable[[Tape], Result], tape: Tape, rows: int, overlap: int
) -> Result:
    """Apply `function`, which turns `rows` + `overlap` rows into `rows`, along a whole tape."""
    length = len(jax.tree.leaves(tape)[0]) - overlap
    blocks = [
        function(jax.tree.map(lambda x, i=i: x[i : i + rows + overlap], tape))
        for i in range(0, length, rows)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)


class FrontEnd:
    """The compiled front end for one set of feature settings. Get it from `front_end`."""

    def __init__(self, config: FeatureConfig) -> None:
        if set(MEL_INPUTS) & set(config.inputs):
            spectrogram.mel_filters(config)  # Refuses empty bands now, not on a worker thread.
        for name in filter(is_part, config.inputs):
            own.check(name, config)
        self.config = config
        self._rows = max(_BLOCK_SAMPLES // config.window_samples, 32)
        self._spectra = jax.jit(functools.partial(_spectra, config=config))
        self._features = jax.jit(functools.partial(_features, config=config))

    def trace(self, waveform: Float[Array, " samples"]) -> tuple[Array, Array]:
        """One clip's features and levels as a pure JAX function. Its length may be symbolic."""
        config, hop = self.config, self.config.hop_samples
        signal, before, frames = _extended(waveform, config, jnp, max_dim)
        rows = frames + spectrogram.hops_per_window(config) - 1
        padded = jnp.pad(signal, (before, config.window_samples + 2 * hop))
        spectra, level = _spectra(
            jax.lax.slice(padded, (0,), (rows * hop,)).reshape(rows, hop), config
        )
        index = separation.mirrored(frames, config.harmonic_length // 2)
        return _features(
            {k: jnp.take(x, index, 0, mode="clip") for k, x in spectra.items()}, config
        ), level

    def batch(self, waveforms: Sequence[np.ndarray]) -> list[Frames]:
        """Features of whole clips at the model's rate. Frame i is centred on sample i * hop."""
        config, hop, rows = self.config, self.config.hop_samples, self._rows
        overlap, margin = spectrogram.hops_per_window(config) - 1, config.harmonic_length // 2
        # A recording that could not be read comes with no samples.
        extended = [
            _extended(x if len(x) else np.zeros(1, np.float32), config, np) for x in waveforms
        ]
        frames = np.array([count for _, _, count in extended])

        def layout(gap: int) -> tuple[np.ndarray, int]:
            """Each clip's first row on a tape with `gap` rows between clips, and the row count."""
            ends = np.cumsum(frames + gap)
            return ends - frames - gap, -(-(ends[-1] - gap) // rows) * rows + gap

        starts, size = layout(overlap + 1)
        tape = np.zeros(size * hop, np.float32)
        for start, (signal, before, _) in zip(starts * hop, extended, strict=True):
            tape[start + before : start + before + len(signal)] = signal
        spectra, level = _in_blocks(self._spectra, tape.reshape(size, hop)[:-1], rows, overlap)

        places, size = layout(2 * margin)
        index = np.zeros(size, np.intp)
        for place, start, count in zip(places, starts, frames, strict=True):
            index[place : place + count + 2 * margin] = start + separation.mirrored(
                count, margin, np
            )
        padded = {kind: x[index] for kind, x in spectra.items()}
        features = _in_blocks(self._features, padded, rows, 2 * margin)
        return [
            Frames(features[place : place + count], level[start : start + count])
            for place, start, count in zip(places, starts, frames, strict=True)
        ]

    def stream(self, signals: Iterable[Iterable[np.ndarray]]) -> Iterator[tuple[int, Frames]]:
        """Features of signals given in blocks, in bounded memory: (signal's index, next frames).

        Joined, a signal's frames are those that `batch` gives for the whole of it.
        """
        waiting: list[Piece] = []
        budget = 0
        for owner, blocks in enumerate(signals):
            for piece in self._pieces(owner, blocks):
                waiting.append(piece)
                budget += len(piece.samples)
                if budget >= _BATCH_BLOCKS * self._rows * self.config.hop_samples:
                    yield from self._flush(waiting)
                    waiting, budget = [], 0
        if waiting:
            yield from self._flush(waiting)

    def _flush(self, pieces: list[Piece]) -> Iterator[tuple[int, Frames]]:
        for piece, frames in zip(pieces, self.batch([p.samples for p in pieces]), strict=True):
            yield piece.owner, frames.cut(piece.start, piece.stop)

    def _pieces(self, owner: int, blocks: Iterable[np.ndarray]) -> Iterator[Piece]:
        cutter = Cutter(self.config, owner)
        for block in blocks:
            cutter.add(block)
            while cutter.frames_ready >= (frames := _PIECE_BLOCKS * self._rows):
                yield cutter.cut(frames)
        yield cutter.rest()


@functools.cache
def front_end(config: FeatureConfig) -> FrontEnd:
    return FrontEnd(config)
