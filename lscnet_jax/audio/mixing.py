"""Samples of any scale and number of channels as one channel with full scale at 1."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

_LOUDEST_FLOAT = 32
"""Float recorders and filters pass full scale, but hardly by 30 dB."""
_OPPOSED_CORRELATION = 0.8
_SURVEY_SAMPLES = 512


def float_full_scale(blocks: Iterable[np.ndarray]) -> float:
    """1, or the full scale of the 16, 24 or 32-bit PCM that these floats were evidently made of."""
    peak, all_whole = 0.0, True
    for block in blocks:
        peak = max(peak, float(block.max()), -float(block.min()))
        # The few samples first: they nearly always settle it.
        all_whole = all_whole and all(
            np.array_equal(part, np.rint(part)) for part in (block[:_SURVEY_SAMPLES], block)
        )
    if peak <= (2 if all_whole else _LOUDEST_FLOAT):
        return 1
    # Processed PCM may overshoot too, so each scale has 6 dB of room.
    return next((2.0 ** (bits - 1) for bits in (16, 24, 32) if peak <= 2.0**bits), 1)


def _scatter(block: np.ndarray, step: int = 1) -> np.ndarray:
    """The channels' covariance times the block's length, from every `step`-th sample."""
    channels = np.array(block[::step].T, np.float64, order="C")
    with np.errstate(all="ignore"):  # Samples that are not finite are refused later.
        channels -= channels.sum(axis=1, keepdims=True) / channels.shape[1]
        return np.einsum("in,jn->ij", channels, channels) * step


def _inverted_channels(scatter: np.ndarray) -> frozenset[int]:
    """Channels that mirror an earlier one, if they cancel over half of the mean's energy."""
    if not (scatter.min() < 0 and np.isfinite(scatter).all()):
        return frozenset()
    spread = np.sqrt(scatter.diagonal())
    correlation = scatter / np.maximum(np.outer(spread, spread), np.finfo(float).tiny)
    signs = np.ones(len(scatter))
    for channel in range(1, len(signs)):
        closest = np.abs(correlation[channel, :channel]).argmax()
        if abs(correlation[channel, closest]) > _OPPOSED_CORRELATION:
            signs[channel] = signs[closest] * np.sign(correlation[channel, closest])
    cancels = scatter.sum() < signs @ scatter @ signs / 2
    return frozenset(np.flatnonzero(signs < 0).tolist() if cancels else ())


def channel_mean(block: np.ndarray, inverted: frozenset[int]) -> np.ndarray:
    channels = block.shape[1]
    if channels == 2 and block.dtype == "<i2" and block.flags.c_contiguous and not inverted:
        # The commonest file. Taking both channels from one word avoids two slow strided reads.
        pairs = block.view("<i4")[:, 0]
        total = pairs << 16
        total >>= 16
        total += pairs >> 16
        return np.multiply(total, np.float32(2**-16), dtype=np.float32)
    mono = block[:, 0].astype(np.float32)
    for channel in range(1, channels):
        if channel in inverted:
            mono -= block[:, channel]
        else:
            mono += block[:, channel]
    full_scale = 2.0 ** (8 * block.itemsize - 1) if block.dtype.kind in "iu" else 1.0
    if full_scale * channels != 1:
        mono *= np.float32(1 / (full_scale * channels))
    if block.dtype.kind == "u":
        mono -= (channels - 2 * len(inverted)) / channels
    return mono


def mono_blocks(
    blocks: Iterable[np.ndarray], read_again: Callable[[], Iterable[np.ndarray]]
) -> Iterator[np.ndarray]:
    """The mean over channels, as float32, with channels that would cancel it turned over.

    A few samples of each block keep watch. Only when they show cancellation is the audio read a
    second time, so that all of it decides, once. Joined files may change their number of channels,
    so each number is decided apart.
    """
    seen: dict[int, np.ndarray] = {}
    decided: dict[int, frozenset[int]] = {1: frozenset()}
    for block in filter(len, blocks):
        channels = block.shape[1]
        if channels not in decided:
            step = len(block) // _SURVEY_SAMPLES | 1
            scatter = _scatter(block, step)
            if not scatter.any() and block.any():  # A click in digital silence.
                scatter = _scatter(block)
            seen[channels] = scatter + seen.get(channels, 0)
            if _inverted_channels(seen[channels]):
                alike = (each for each in read_again() if len(each) and each.shape[1] == channels)
                whole = sum(map(_scatter, alike), np.zeros_like(scatter))
                decided[channels] = _inverted_channels(whole)
        yield channel_mean(block, decided.get(channels, frozenset()))
