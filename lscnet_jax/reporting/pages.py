"""Self-contained HTML pages. The templates escape all text."""

from collections.abc import Sequence
from typing import NamedTuple

import jinja2
import numpy as np

from lscnet_jax.evaluation.out_of_fold import OutOfFold

_MOST_CLASSES = 50


class Confusion(NamedTuple):
    classes: list[str]
    rows: list[list[tuple[int, float]]]
    """Each cell's count, and its share of the true class's clips."""
    is_whole: bool


def confusion_of(predictions: Sequence[OutOfFold]) -> Confusion | None:
    """The confusion matrix, where classes compete; of many, the part with the most mistakes."""
    classes = predictions[0].catalog.classes
    if not predictions[0].untuned_rule.task.IS_EXCLUSIVE:
        return None
    labels = np.concatenate([each.truth.argmax(axis=1) for each in predictions])
    chosen = np.concatenate([each.chosen for each in predictions])
    guesses = np.where(chosen.any(axis=1), chosen.argmax(axis=1), -1)
    wrong = (labels != guesses) & (guesses >= 0)
    involved = np.bincount(np.concatenate([labels[wrong], guesses[wrong]]), minlength=len(classes))
    shown = np.sort(np.argsort(-involved, kind="stable")[:_MOST_CLASSES])
    counts = np.stack([chosen[labels == label][:, shown].sum(axis=0) for label in shown])
    shares = counts / np.maximum(np.bincount(labels, minlength=len(classes))[shown, None], 1)
    rows = [
        list(zip(*row, strict=True)) for row in zip(counts.tolist(), shares.tolist(), strict=True)
    ]
    return Confusion([classes[int(i)] for i in shown], rows, len(shown) == len(classes))


def render(template: str, **values: object) -> str:
    loader = jinja2.PackageLoader("lscnet_jax.reporting")
    options = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    environment = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, **options)  # pyright: ignore[reportArgumentType]
    return environment.get_template(template).render(values)
