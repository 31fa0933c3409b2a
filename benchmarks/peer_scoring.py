"""What the peers share in scoring clips: windows, full batches, and a label for each clip."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import librosa_peer
from benchmarks.measure import fastest
from lscnet_jax.config import Config
from lscnet_jax.features.windows import window_index

Forward = Callable[[np.ndarray], np.ndarray]
"""From windows, (batch, time, frequency, channel), to probabilities."""
_GROUP_CLIPS = 64


def labels(forward: Forward, batch: int, window: int, clips: Iterable[np.ndarray]) -> list[int]:
    """Each window counts by its peak amplitude, as in ours."""
    found, clips = [], iter(clips)
    while group := list(itertools.islice(clips, _GROUP_CLIPS)):
        cut = [each[window_index(len(each), window)] for each in group]
        ends = np.cumsum([len(each) for each in cut])
        x = np.concatenate([*cut, np.zeros_like(cut[0][:1]).repeat(-ends[-1] % batch, 0)])
        probabilities = np.concatenate([forward(each) for each in np.split(x, len(x) // batch)])
        weighted = probabilities * 10 ** (x.max(axis=(1, 2, 3)) / 20)[:, None]
        found += [int(each.sum(axis=0).argmax()) for each in np.split(weighted, ends)[:-1]]
    return found


def time_shards(forward: Forward, batches: Sequence[int], config: Config, folder: str) -> float:
    """From the same shards as ours, at the best of some batch sizes."""
    from lscnet_jax import prepare

    shards = prepare(folder, config)
    total = len(shards.catalog.entries)

    def seconds(count: int, batch: int) -> float:
        def clips() -> Iterator[np.ndarray]:
            return (frames.features for frames in shards.read(range(min(count, total))))

        return fastest(lambda: labels(forward, batch, config.train.window_frames, clips()), 1)

    return seconds(total, min(batches, key=functools.partial(seconds, _GROUP_CLIPS)))


def features_of(config: Config, paths: Sequence[Path]) -> list[np.ndarray]:
    own = config.features
    extract = functools.partial(
        librosa_peer.features,
        bands=own.bands,
        length=own.harmonic_length,
        median="2-D",
        inputs=own.inputs,
    )
    return list(librosa_peer.over_cores(extract, paths))


def print_labels(load: Callable[[], Forward], config: Config, folder: str) -> None:
    clips = features_of(config, sorted(Path(folder).glob("*/*.wav")))
    print(labels(load(), 16, config.train.window_frames, clips))
