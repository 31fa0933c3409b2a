"""Features to logits, window by window. Evaluation and prediction both come through here."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import jax_utils
from jaxtyping import Array, Float

from lscnet_jax.features.frames import Frames
from lscnet_jax.features.windows import Levels, cut_windows, levels_of
from lscnet_jax.models import families
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.network import Output
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.workers import ordered_map
from lscnet_jax.tasks.decision import DecisionRule, Pooled, stacked

_GROUP_FRAMES = 2**13
_OWN_LOADS = 4
# Batches in one call to a device, and input cells in each. A CPU's fit its cache.
_CPU_LOAD, _ACCELERATOR_LOAD = (8, 2**15), (1, 2**20)


class WindowScores(NamedTuple):
    """One clip's windows, in order."""

    logits: Float[np.ndarray, "windows members classes"]
    embeddings: Float[np.ndarray, "windows members embedding"]
    """With no columns, unless they were asked for."""
    levels: Levels


class _Load(NamedTuple):
    """What the devices take in one call."""

    windows: Float[np.ndarray, "turn device window time frequency channel"]
    filled: int


@functools.cache
def _compiled(blueprint: Blueprint) -> Callable[[Variables, np.ndarray, np.ndarray], Output]:
    """(variables, windows, used) -> outputs, with leading axes (device, turn, window).

    Each device takes its batches in turn, and skips those that are not `used`.
    """
    infer = functools.partial(families.infer, blueprint)

    def skip(variables: Variables, x: Array) -> Output:
        size = variables["params"]["head"]["kernel"].shape[0]
        return Output(jnp.zeros((len(x), blueprint.class_count)), jnp.zeros((len(x), size)))

    def in_turn(variables: Variables, batches: Array, used: Array) -> Output:
        return jax.lax.map(
            lambda each: jax.lax.cond(each[0], infer, skip, variables, each[1]), (used, batches)
        )

    return jax.pmap(in_turn, devices=jax.local_devices())


def _loads(arrays: Iterable[np.ndarray]) -> Iterator[_Load]:
    """Windows of many clips, packed into loads of one size."""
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
                yield _Load(load, filled)
                load, filled = None, 0
    if load is not None:
        yield _Load(load, filled)


def _even_groups(frames: np.ndarray) -> list[np.ndarray]:
    """Positions in runs of about equal work, a multiple of four so that threads end together."""
    if not len(frames):
        return []
    count = 4 * math.ceil(frames.sum() / (4 * _GROUP_FRAMES))
    cuts = np.flatnonzero(np.diff((np.cumsum(frames) - 1) * count // frames.sum())) + 1
    return np.split(np.arange(len(frames)), cuts)


class Scorer:
    """Runs an ensemble over windows, in batches of one fixed size."""

    def __init__(self, blueprint: Blueprint, members: Sequence[Variables]) -> None:
        for variables in members:
            families.check_weights(blueprint, variables)
        self._blueprint, self._apply = blueprint, _compiled(blueprint)
        self._members = [jax_utils.replicate(variables) for variables in members]

    def _run(self, load: _Load, embed: bool) -> tuple[np.ndarray, np.ndarray]:
        """Logits and embeddings, each (windows, members, ...)."""
        turns, devices, size = load.windows.shape[:3]
        used = np.arange(turns * devices).reshape(turns, devices) * size < load.filled
        outputs = [self._apply(own, load.windows.swapaxes(0, 1), used.T) for own in self._members]

        def by_window(by_member: Sequence[Array]) -> np.ndarray:
            by_turn = np.stack(by_member, axis=3).swapaxes(0, 1)
            return by_turn.reshape(-1, *by_turn.shape[3:])[: load.filled]

        logits = by_window([each.logits for each in outputs])
        return logits, by_window([each.embedding for each in outputs]) if embed else logits[..., :0]

    def run(
        self, windows: Iterable[np.ndarray], *, embed: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Logits and embeddings of windows in order, a load at a time."""
        loads, run = _loads(windows), functools.partial(self._run, embed=embed)
        yield from map(run, itertools.islice(loads, _OWN_LOADS))
        # Past its first loads the work is one long recording's, which is read while it is scored.
        yield from ordered_map(run, loads, threads=1)

    def score(
        self, pieces: Iterable[tuple[int, Frames]], *, embed: bool = False
    ) -> dict[int, WindowScores]:
        """Score clips that arrive as (clip, next frames). Windows of many clips share a batch."""
        levels: dict[int, list[Levels]] = defaultdict(list)

        def all_windows() -> Iterator[np.ndarray]:
            for clip, own in itertools.groupby(pieces, lambda pair: pair[0]):
                for cut in cut_windows(
                    (frames for _, frames in own), self._blueprint.window_frames
                ):
                    levels[clip].append(levels_of(cut.level_db))
                    yield cut.features

        if not (outputs := list(self.run(all_windows(), embed=embed))):
            return {}
        joined = [Levels(*np.concatenate(parts, axis=1)) for parts in levels.values()]
        ends = np.cumsum([len(each.peak) for each in joined])
        logits, embeddings = (np.split(np.concatenate(x), ends) for x in zip(*outputs, strict=True))
        return dict(zip(levels, map(WindowScores, logits, embeddings, joined), strict=True))

    def score_shards(
        self, shards: Shards, clips: np.ndarray, rule: DecisionRule
    ) -> Pooled[np.ndarray]:
        """Prepared clips' pooled scores. Each host scores its own share."""

        def score_group(rows: np.ndarray) -> tuple[np.ndarray, Pooled[np.ndarray]]:
            pieces = (
                (row, frames.cut(start, start + _GROUP_FRAMES))
                for row, frames in zip(rows, shards.read(clips[rows]), strict=True)
                for start in range(0, len(frames.level_db), _GROUP_FRAMES)
            )
            pooled = [rule.pool(each.logits, each.levels) for each in self.score(pieces).values()]
            return rows, stacked(pooled, classes)

        classes = self._blueprint.class_count
        groups = _even_groups(
            np.maximum(shards.catalog.frames[clips], self._blueprint.window_frames)
        )
        scores = Pooled(np.zeros((len(clips), classes), np.float32), np.zeros(len(clips), bool))
        with hosts.together():
            for rows, own in ordered_map(score_group, hosts.share(groups), threads=2):
                scores.probabilities[rows], scores.is_silent[rows] = own
        return Pooled(*map(hosts.total, scores)) if len(clips) else scores
