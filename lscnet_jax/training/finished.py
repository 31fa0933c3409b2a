"""A finished model's files: checking them, and mending them without training again."""

import numpy as np

from lscnet_jax.errors import DamagedError
from lscnet_jax.inference.scoring import Scorer
from lscnet_jax.models import families
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.checkpoints import Checkpoints
from lscnet_jax.store.outcome import HeldOut
from lscnet_jax.store.run import Run, Split
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.progress import log
from lscnet_jax.tasks.decision import Pooled
from lscnet_jax.training.vectors import Vectors


def checkpoints_of(run: Run, split: Split) -> Checkpoints:
    return Checkpoints(run.folder_of(split) / "checkpoints")


def final_variables(run: Run, split: Split) -> Variables:
    """A finished model's weights, or if those are damaged its last checkpoint's."""
    try:
        return run.outcome(split).weights()
    except DamagedError:
        last = checkpoints_of(run, split).restore(run.outcome(split).facts().steps)
        return Vectors(*last.vectors).variables(families.shapes_of(run.blueprint))


def is_done(run: Run, split: Split) -> bool:
    """Whether a model is finished, with sound weights and scores. It needs no checkpoint then."""
    if not (outcome := run.outcome(split)).exists():
        return False
    if damage := outcome.damage():
        log.warning("%s Mending %s.", damage, split.name)
    return not damage


def score_folds(
    run: Run, shards: Shards, variables: Variables, folds: list[str]
) -> Pooled[np.ndarray]:
    scorer = Scorer(run.blueprint, [variables])
    return scorer.score_shards(shards, run.catalog.in_folds(folds), run.untuned_rule)


def mend(run: Run, split: Split, shards: Shards) -> bool:
    """Score a finished model again from its final weights. False if there are none to be had."""
    outcome = run.outcome(split)
    try:
        variables = final_variables(run, split) if outcome.exists() else None
    except DamagedError:
        variables = None
    if not all(hosts.exchange(variables is not None)) or variables is None:
        return False
    held_out = HeldOut(
        *(score_folds(run, shards, variables, own) for own in (split.test, split.validation))
    )
    hosts.on_primary(lambda: outcome.write(variables, held_out, outcome.facts()))
    return True
