"""A finished model's files: writing and checking them, and mending them without training."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np

from lscnet_jax.errors import DamagedError
from lscnet_jax.inference.scoring import Finish, Scorer
from lscnet_jax.models import families
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.checkpoints import Checkpoints
from lscnet_jax.store.outcome import Devices, HeldOut, Scored, TrainingFacts
from lscnet_jax.store.run import Run, Split
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.progress import log
from lscnet_jax.tasks.cells import cells_of
from lscnet_jax.tasks.decision import Pooled, stacked
from lscnet_jax.tasks.familiarity import Neighbourhood, References
from lscnet_jax.tasks.window_scores import WindowScores
from lscnet_jax.training.vectors import Vectors

MapClips = Callable[[Finish, np.ndarray], list[tuple[np.ndarray, ...]]]
"""Applies a function to some clips' window scores, which have embeddings."""
_MOST_REFERENCES = 2048
_WINDOWS_A_REFERENCE = 16  # A longer clip gives several.


def checkpoints_of(run: Run, split: Split) -> Checkpoints:
    return Checkpoints(run.folder_of(split) / "checkpoints")


def final_variables(run: Run, split: Split) -> Variables:
    """A finished model's weights, or if those are damaged its last checkpoint's."""
    try:
        return run.outcome(split).weights()
    except DamagedError:
        if run.config.model.is_frozen:  # It has none.
            raise
        last = checkpoints_of(run, split).restore(run.outcome(split).facts().steps)
        return Vectors(*last.vectors).variables(families.shapes_of(run.blueprint))


def is_done(run: Run, split: Split) -> bool:
    """Whether a model is finished, with sound weights and scores. It needs no checkpoint then."""
    if not (outcome := run.outcome(split)).exists():
        return False
    if damage := outcome.damage():
        log.warning("%s Mending %s.", damage, split.name)
    return not damage


def facts_of(
    run: Run,
    precision: str,
    streamed: bool,
    steps: int,
    seconds: float,
    curves: Mapping[str, Sequence[float]],
) -> TrainingFacts:
    device = jax.local_devices()[0]
    return TrainingFacts(
        families.count_parameters(run.blueprint),
        families.count_macs(run.blueprint),
        precision,
        Devices(device.platform, device.device_kind, jax.device_count(), hosts.count()),
        streamed,
        steps,
        seconds,
        {name: [None if math.isnan(x) else x for x in own] for name, own in curves.items()},
    )


def over_shards(run: Run, shards: Shards, variables: Variables) -> MapClips:
    scorer = Scorer(run.blueprint, [variables])
    return lambda finish, clips: scorer.map_shards(finish, shards, clips, embed=True)


def _references(run: Run, split: Split, map_clips: MapClips) -> References:
    def some_of(count: int) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(count)[:_MOST_REFERENCES])

    def embeddings(_: int, windows: WindowScores) -> tuple[np.ndarray]:
        firsts = range(0, len(windows.logits), _WINDOWS_A_REFERENCE)
        parts = (windows.cut(slice(first, first + _WINDOWS_A_REFERENCE)) for first in firsts)
        return (
            np.concatenate(
                [rule.embedding(own.logits, own.levels, own.embeddings) for own in parts]
            ),
        )

    rule, clips = run.untuned_rule, run.catalog.in_folds(split.train)
    rows = np.concatenate([own for (own,) in map_clips(embeddings, clips[some_of(len(clips))])])
    return rows[some_of(len(rows))].astype(np.float32)


def score_folds(
    run: Run, map_clips: MapClips, folds: Sequence[str], references: References | None = None
) -> Scored:
    rule, entries, frame_s = (
        run.untuned_rule,
        run.catalog.entries,
        run.config.features.frame_seconds,
    )

    def arrays(clip: int, windows: WindowScores) -> tuple[np.ndarray, ...]:
        embedding = np.asarray(rule.embedding(windows.logits, windows.levels, windows.embeddings))
        found = (embedding, *rule.pool(windows.logits, windows.levels))
        if entries[clip].events is None:
            return found
        cells = cells_of(rule, windows, frame_s, entries[clip].frames * frame_s)
        return *found, cells.end_s, cells.probabilities.astype(np.float16)

    found = map_clips(arrays, run.catalog.in_folds(folds))
    pooled = stacked([Pooled(*each[1:3]) for each in found], len(run.catalog.classes))
    distances = np.zeros(0, np.float32)
    if references is not None and found:
        distances = Neighbourhood([references]).distances(np.array([each[0] for each in found]))
    timelines = [(each[3], each[4]) for each in found if len(each) > 3]
    return Scored(pooled, np.asarray(distances), timelines)


def write_outcome(
    run: Run, split: Split, variables: Variables, facts: TrainingFacts, map_clips: MapClips
) -> None:
    """Score the folds that were held out, and mark the model finished."""
    references = _references(run, split, map_clips)
    score = functools.partial(score_folds, run, map_clips, references=references)
    held_out, outcome = HeldOut(score(split.test), score(split.validation)), run.outcome(split)
    hosts.on_primary(lambda: outcome.write(variables, references, held_out, facts))


def mend(run: Run, split: Split, shards: Shards) -> bool:
    """Score a finished model again from its final weights. False if there are none to be had."""
    outcome = run.outcome(split)
    try:
        variables = final_variables(run, split) if outcome.exists() else None
    except DamagedError:
        variables = None
    if not all(hosts.exchange(variables is not None)) or variables is None:
        return False
    write_outcome(run, split, variables, outcome.facts(), over_shards(run, shards, variables))
    return True
