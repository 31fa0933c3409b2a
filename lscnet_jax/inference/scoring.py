"""Features to logits, window by window. Evaluation and prediction both come through here."""

import functools
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import jax_utils
from jaxtyping import Array, Float

from lscnet_jax.features.frames import Frames
from lscnet_jax.features.windows import Levels, Windows, cut_windows, levels_of
from lscnet_jax.models import families
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.network import Output
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.workers import ordered_map
from lscnet_jax.tasks.decision import DecisionRule, Pooled, stacked
from lscnet_jax.tasks.window_scores import WindowScores

Finish = Callable[[int, WindowScores], tuple[np.ndarray, ...]]
"""What to keep of a clip, given its number and scores."""
_GROUP_FRAMES = 2**13
_OWN_LOADS = 4
# Batches in one call to a device, input cells in each, and the fewest windows in each. A CPU's
# fit its cache, but XLA runs a head slowly on one window.
_CPU_LOAD, _ACCELERATOR_LOAD, _LIVE_LOAD = (8, 2**15, 2), (1, 2**20, 1), (1, 1, 1)


class Outputs(NamedTuple):
    """Of some windows, as in `WindowScores`."""

    logits: np.ndarray
    steps: np.ndarray
    embeddings: np.ndarray


class _Load(NamedTuple):
    """What the devices take in one call."""

    windows: Float[np.ndarray, "turn device window time frequency channel"]
    filled: int


@functools.cache
def _compiled(blueprint: Blueprint) -> Callable[[Variables, np.ndarray, np.ndarray], Output]:
    """(variables, windows, used) -> outputs, with leading axes (device, turn, window).

    Each device takes its batches in turn, and skips those that are not `used`.
    """
    infer = jax.jit(functools.partial(families.infer, blueprint))

    def skip(variables: Variables, x: Array) -> Output:
        return jax.tree.map(jnp.zeros_like, infer.eval_shape(variables, x))

    def in_turn(variables: Variables, batches: Array, used: Array) -> Output:
        return jax.lax.map(
            lambda each: jax.lax.cond(each[0], infer, skip, variables, each[1]), (used, batches)
        )

    return jax.pmap(in_turn, devices=jax.local_devices())


def _loads(arrays: Iterable[np.ndarray], turns: int, cells: int, fewest: int) -> Iterator[_Load]:
    """Windows of many clips, packed into loads of one size."""
    load, flat, filled = None, np.empty(0), 0
    for array in arrays:
        while len(array):
            if load is None:
                size = max(cells // math.prod(array.shape[1:3]), fewest)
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
    """Runs an ensemble over windows, in batches of one fixed size. `live` takes them singly."""

    def __init__(
        self, blueprint: Blueprint, members: Sequence[Variables], *, live: bool = False
    ) -> None:
        for variables in members:
            families.check_weights(blueprint, variables)
        self.blueprint, self._apply = blueprint, _compiled(blueprint)
        self._members = [jax_utils.replicate(variables) for variables in members]
        by_platform = _CPU_LOAD if jax.default_backend() == "cpu" else _ACCELERATOR_LOAD
        self._load = _LIVE_LOAD if live else by_platform

    def _run(self, load: _Load, embed: bool) -> Outputs:
        turns, devices, size = load.windows.shape[:3]
        used = np.arange(turns * devices).reshape(turns, devices) * size < load.filled
        outputs = [self._apply(own, load.windows.swapaxes(0, 1), used.T) for own in self._members]

        def by_window(by_member: Sequence[Array]) -> np.ndarray:
            by_turn = np.stack(by_member, axis=3).swapaxes(0, 1)
            return by_turn.reshape(-1, *by_turn.shape[3:])[: load.filled]

        logits = by_window([each.logits for each in outputs])
        return Outputs(
            logits,
            by_window([each.steps for each in outputs])
            if self.blueprint.is_timed
            else logits[:, :, None],
            by_window([each.embedding for each in outputs]) if embed else logits[..., :0],
        )

    def run(self, windows: Iterable[np.ndarray], *, embed: bool) -> Iterator[Outputs]:
        """The outputs for windows in order, a load at a time."""
        loads, run = _loads(windows, *self._load), functools.partial(self._run, embed=embed)
        yield from map(run, itertools.islice(loads, _OWN_LOADS))
        # Past its first loads the work is one long recording's, which is read while it is scored.
        yield from ordered_map(run, loads, threads=1)

    def stream_windows(
        self, cuts: Iterable[tuple[int, Windows]], *, embed: bool = False
    ) -> Iterator[tuple[int, WindowScores]]:
        """The scores of each cut of a clip. Windows of many clips share a batch."""
        waiting: deque[tuple[int, np.ndarray, Levels]] = deque()

        def features() -> Iterator[np.ndarray]:
            for clip, cut in cuts:
                if len(cut.first_frame):
                    waiting.append((clip, cut.first_frame, levels_of(cut.level_db)))
                    yield cut.features

        ready = None
        for outputs in self.run(features(), embed=embed):
            ready = (
                Outputs(*map(np.concatenate, zip(ready, outputs, strict=True)))
                if ready
                else outputs
            )
            while waiting and (count := len(waiting[0][1])) <= len(ready.logits):
                clip, first_frame, levels = waiting.popleft()
                logits, steps, embeddings = (each[:count] for each in ready)
                yield clip, WindowScores(logits, steps, embeddings, first_frame, levels)
                ready = Outputs(*(each[count:] for each in ready))

    def stream(
        self, pieces: Iterable[tuple[int, Frames]], *, embed: bool = False
    ) -> Iterator[tuple[int, WindowScores]]:
        """From (clip, its next frames) to (clip, the scores of its next windows)."""
        cuts = (
            (clip, cut)
            for clip, own in itertools.groupby(pieces, lambda pair: pair[0])
            for cut in cut_windows(
                (frames for _, frames in own),
                self.blueprint.window_frames,
                self.blueprint.least_frames,
            )
        )
        return self.stream_windows(cuts, embed=embed)

    def score(
        self, pieces: Iterable[tuple[int, Frames]], *, embed: bool = False
    ) -> dict[int, WindowScores]:
        """All of each clip's windows."""
        parts: dict[int, list[WindowScores]] = defaultdict(list)
        for clip, scores in self.stream(pieces, embed=embed):
            parts[clip].append(scores)
        return {clip: WindowScores.join(own) for clip, own in parts.items()}

    def map_shards(
        self,
        finish: Finish,
        shards: Shards,
        clips: np.ndarray,
        *,
        embed: bool = False,
    ) -> list[tuple[np.ndarray, ...]]:
        """`finish(clip, its scores)` for prepared clips. Each host scores its own share."""

        def score_group(rows: np.ndarray) -> dict[int, tuple[np.ndarray, ...]]:
            pieces = (
                (row, frames.cut(start, start + _GROUP_FRAMES))
                for row, frames in zip(rows.tolist(), shards.read(clips[rows]), strict=True)
                for start in range(0, len(frames.level_db), _GROUP_FRAMES)
            )
            scored = self.score(pieces, embed=embed).items()
            return {row: finish(int(clips[row]), scores) for row, scores in scored}

        frames = np.maximum(shards.catalog.frames[clips], self.blueprint.window_frames)
        by_row: dict[int, tuple[np.ndarray, ...]] = {}
        with hosts.together():
            for own in ordered_map(score_group, hosts.share(_even_groups(frames)), threads=2):
                by_row |= own
        return hosts.join_arrays(by_row)

    def score_shards(
        self, shards: Shards, clips: np.ndarray, rule: DecisionRule
    ) -> Pooled[np.ndarray]:
        pooled = self.map_shards(lambda _, own: rule.pool(own.logits, own.levels), shards, clips)
        return stacked([Pooled(*each) for each in pooled], self.blueprint.class_count)
