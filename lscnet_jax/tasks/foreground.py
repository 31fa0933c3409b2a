"""The task `single` where one class is background: trained as `multi`, and scored as `single`.

Its examples are laid over background and over each other, so in a timeline each class is judged
by itself and events may overlap. A clip still gets one label.
"""

from types import ModuleType

from lscnet_jax.features.windows import AnyArray
from lscnet_jax.tasks.multi import in_timeline, loss, targets, training_hits
from lscnet_jax.tasks.single import (
    IS_EXCLUSIVE,
    TITLES,
    choose,
    fit_temperature,
    fit_thresholds,
    in_silence,
    pool,
    score,
    temper,
)

__all__ = [
    "IS_EXCLUSIVE",
    "IS_TIMED",
    "TITLES",
    "activate",
    "choose",
    "fit_temperature",
    "fit_thresholds",
    "in_silence",
    "in_timeline",
    "loss",
    "pool",
    "score",
    "targets",
    "temper",
    "training_hits",
]

IS_TIMED = True


def activate(logits: AnyArray, xp: ModuleType) -> AnyArray:
    each = in_timeline(logits, xp)
    return each / each.sum(axis=-1, keepdims=True)
