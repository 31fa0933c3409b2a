"""Features to probabilities, window by window. Evaluation and prediction both come through here."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import jax_utils
from jaxtyping import Array, Float

from lscnet_jax import hosts, windows
from lscnet_jax.config import ModelConfig
from lscnet_jax.features.frames import Frames
from lscnet_jax.models.networks import Network, widths_of
from lscnet_jax.parallel import ordered_map
from lscnet_jax.store.bundle import TrainedModel, Variables
from lscnet_jax.store.shards import Shards

_GROUP_FRAMES = 2**13
_OWN_LOADS = 4
# Batches in one call to a device, and input cells in each. A CPU's fit its cache.
_CPU_LOAD, _ACCELERATOR_LOAD = (8, 2**15), (1, 2**20)


class WindowScores(NamedTuple):
    """One clip's windows, in order."""

    probabilities: Float[np.ndarray, "windows members classes"]
    embeddings: Float[np.ndarray, "windows members embedding"]
    levels: windows.Levels


def pooling_of(model: TrainedModel) -> windows.Pooling:
    background = windows.background_index(model.classes)
    return windows.Pooling(model.window_s, background, model.model.level == "relative")


def apply_network(network: Network, variables: Variables, x: Array) -> tuple[Array, Array]:
    """Probabilities and embeddings, at full float32 precision on every platform."""
    with jax.default_matmul_precision("highest"):
        output: Any = network.apply(variables, x)
    return jax.nn.softmax(output.logits), output.embedding


@functools.cache
def _compiled(model: ModelConfig, classes: int) -> Callable[..., tuple[Array, Array]]:
    """(variables, windows, used) -> outputs, with leading axes (device, turn, window).

    Each device takes its batches in turn, and skips those that are not `used`.
    """
    network, embedding = Network(model, classes), widths_of(model).embedding

    def skip(_: Variables, x: Array) -> tuple[Array, Array]:
        return jnp.zeros((len(x), classes)), jnp.zeros((len(x), embedding))

    def in_turn(variables: Variables, batches: Array, used: Array) -> tuple[Array, Array]:
        apply = functools.partial(apply_network, network)
        return jax.lax.map(
            lambda each: jax.lax.cond(each[0], apply, skip, variables, each[1]), (used, batches)
        )

    return jax.pmap(in_turn, devices=jax.local_devices())


def cut_windows(pieces: Iterable[Frames], window: int) -> Iterator[Frames]:
    """The windows of `windows.window_index`, from a clip that arrives in pieces."""
    held, done = None, 0
    for piece in pieces:
        if held is not None and len(held.level_db) >= window:
            # Give out the windows that lie on the grid, and keep the last for the next round.
            count = (len(held.level_db) - window) // windows.hop_frames(window) + 1
            index = windows.window_index(len(held.level_db), window)[done:count]
            yield Frames(held.features[index], held.level_db[index])
            held, done = held.cut(windows.hop_frames(window) * (count - 1)), 1
        held = piece if held is None else Frames.join([held, piece])
    if held is not None:
        index = windows.window_index(len(held.level_db), window)[done:]
        yield Frames(held.features[index], held.level_db[index])


def _loads(arrays: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, int]]:
    """Windows in arrays of one size, (turn, device, window, ...), each with how many it holds."""
    turns, cells = _CPU_LOAD if jax.default_backend() == "cpu" else _ACCELERATOR_LOAD
    load, flat, filled = None, np.empty(0), 0
    for array in arrays:
        while len(array):
            if load is None:
                size = max(cells // math.prod(array.shape[1:3]), 1)
                load = np.zeros(
                    (turns, jax.local_device_count(), size, *array.shape[1:]), np.float32
                )
                flat = load.reshape(-1, *array.shape[1:])
            taken, array = array[: len(flat) - filled], array[len(flat) - filled :]
            flat[filled : filled + len(taken)] = taken
            if (filled := filled + len(taken)) == len(flat):
                yield load, filled
                load, filled = None, 0
    if load is not None:
        yield load, filled


class Scorer:
    """Runs an ensemble over windows, in batches of one fixed size."""

    def __init__(self, model: TrainedModel) -> None:
        self._apply = _compiled(model.model, len(model.classes))
        self._window, self._classes = model.window_frames, len(model.classes)
        self.pooling = pooling_of(model)
        self._members = [jax_utils.replicate(member.variables) for member in model.members]

    def score(
        self, pieces: Iterable[tuple[int, Frames]], *, embed: bool = False
    ) -> dict[int, WindowScores]:
        """Score clips that arrive as (clip, next frames). Windows of many clips share a batch."""
        levels: dict[int, list[windows.Levels]] = defaultdict(list)

        def all_windows() -> Iterator[np.ndarray]:
            for owner, own in itertools.groupby(pieces, lambda pair: pair[0]):
                for cut in cut_windows((frames for _, frames in own), self._window):
                    levels[owner].append(windows.levels_of(cut.level_db))
                    yield cut.features

        def run(load: tuple[np.ndarray, int]) -> list[np.ndarray]:
            batches, filled = load
            turns, devices, size = batches.shape[:3]
            used = np.arange(turns * devices).reshape(turns, devices) * size < filled
            outputs = [self._apply(own, batches.swapaxes(0, 1), used.T) for own in self._members]
            kept = list(zip(*outputs, strict=True))[: 1 + embed]
            arrays = [np.stack(each, axis=3).swapaxes(0, 1) for each in kept]
            arrays = [each.reshape(-1, *each.shape[3:])[:filled] for each in arrays]
            return arrays if embed else [*arrays, arrays[0][..., :0]]

        # Past its first loads the work is one long recording's, which is read while it is scored.
        loads = _loads(all_windows())
        outputs = [
            *map(run, itertools.islice(loads, _OWN_LOADS)),
            *ordered_map(run, loads, threads=1),
        ]
        if not levels:
            return {}
        joined = [windows.Levels(*np.concatenate(parts, axis=1)) for parts in levels.values()]
        ends = np.cumsum([len(each.peak) for each in joined])
        by_clip = (np.split(np.concatenate(each), ends) for each in zip(*outputs, strict=True))
        return dict(zip(levels, map(WindowScores, *by_clip, joined), strict=True))

    def pooled(self, scores: WindowScores) -> Float[np.ndarray, " classes"]:
        """A clip's uncalibrated probabilities: the mean over members, pooled over windows."""
        return self.pooling.pool(scores.probabilities.mean(axis=1), scores.levels)

    def pooled_embedding(self, scores: WindowScores) -> Float[np.ndarray, " members*embedding"]:
        mean = scores.probabilities.mean(axis=1)
        weights = self.pooling.weights(mean, scores.levels)
        return np.tensordot(weights, scores.embeddings, 1).ravel()

    def score_shards(self, shards: Shards, clips: np.ndarray) -> Float[np.ndarray, "clips classes"]:
        """Uncalibrated probabilities of prepared clips. Each host scores its own share."""

        def score_group(rows: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
            pieces = (
                (row, frames.cut(start, start + _GROUP_FRAMES))
                for row, frames in zip(rows, shards.read(clips[rows]), strict=True)
                for start in range(0, len(frames.level_db), _GROUP_FRAMES)
            )
            return rows, [self.pooled(scores) for scores in self.score(pieces).values()]

        frames = np.maximum(shards.catalog.frames[clips], self._window)
        count = 4 * math.ceil(frames.sum() / (4 * _GROUP_FRAMES))  # So that threads end together.
        cuts = np.flatnonzero(np.diff((np.cumsum(frames) - 1) * count // frames.sum())) + 1
        groups = np.split(np.arange(len(clips)), cuts) if len(clips) else []
        probabilities = np.zeros((len(clips), self._classes), np.float32)
        with hosts.together():
            for rows, pooled in ordered_map(score_group, hosts.share(groups), threads=2):
                probabilities[rows] = pooled
        return hosts.total(probabilities) if len(clips) else probabilities
