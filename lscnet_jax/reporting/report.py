"""A run's report, and its table of predictions."""

from typing import Any

import numpy as np

from lscnet_jax.reporting import figures, pages, summaries
from lscnet_jax.reporting.tables import Table, percent
from lscnet_jax.results import Predictions
from lscnet_jax.store.run import Run

_WORST_MISTAKES = 25


def predictions_table(predictions: Predictions) -> Table:
    classes, entries = predictions.catalog.classes, predictions.catalog.entries
    rounded = predictions.calibrated.round(6).tolist()
    rows = [
        [
            entries[clip].id,
            entries[clip].fold,
            classes[label],
            predictions.guess_name(row),
            *rounded[row],
        ]
        for row, (clip, label) in enumerate(zip(predictions.clips, predictions.labels, strict=True))
    ]
    return Table(["clip", "fold", "label", "predicted", *(f"p({name})" for name in classes)], rows)


def _mistakes(predictions: Predictions) -> Table:
    """The wrong clips that were given the least probability of being what they are."""
    catalog, labels = predictions.catalog, predictions.labels
    truth = predictions.calibrated[np.arange(len(labels)), labels]
    worst = [row for row in np.argsort(truth, kind="stable") if not predictions.hits[row]]
    rows = [
        [
            catalog.entries[predictions.clips[row]].id,
            str(predictions.folds[row]),
            f"{catalog.classes[labels[row]]} ({percent(float(truth[row]))})",
            f"{predictions.guess_name(row)} ({percent(predictions.calibrated[row].max())})",
        ]
        for row in worst[:_WORST_MISTAKES]
    ]
    return Table(["Clip", "Fold", "Labelled", "Predicted"], rows)


def _curves(run: Run, folds: list[str | None]) -> str:
    curves = {fold: run.outcome(run.split(fold)).facts["curves"] for fold in folds}
    tags = list(dict.fromkeys(tag for own in curves.values() for tag in own))
    with figures.new_figure(9, 2.9) as figure:
        for axes, tag in zip(figure.subplots(1, len(tags), squeeze=False)[0], tags, strict=True):
            for fold, own in curves.items():
                points = [(i + 1, y) for i, y in enumerate(own.get(tag, [])) if y is not None]
                name = "refit" if fold is None else figures.short(f"fold {fold}")
                marker = "." if len(points) < 12 else ""
                axes.plot(*np.reshape(points, (-1, 2)).T, marker=marker, linewidth=1.1, label=name)
            axes.set(title=tag.replace("/", " ").capitalize(), xlabel="Epoch")
            axes.locator_params("x", integer=True)
        if len(folds) <= 12:
            figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
        return figures.data_address(figures.encoded(figure, "svg"))


def render_report(run: Run, predictions: Predictions, results: dict[str, Any]) -> str:
    scored = bool(results["clips"])
    return pages.render(
        "report.html",
        results=results,
        origin=run.catalog.origin,
        config=run.config,
        headline=summaries.headline(results),
        cautions=list(summaries.cautions(results)),
        folds=summaries.fold_table(results),
        ties=summaries.tie_table(results),
        made_folds=run.catalog.has_made_folds,
        classes=scored and summaries.class_table(results),
        confusion=pages.confusion_of(predictions.labels, predictions.guesses, run.catalog.classes),
        mistakes=_mistakes(predictions),
        curves=_curves(run, [*predictions.by_fold, *([None] if results["refit"] else [])]),
        skipped=Table(["Clip", "Cause"], list(results["skipped"].items())),
        settings=summaries.settings_table(run.config.to_dict()),
    )
