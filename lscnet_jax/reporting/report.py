"""A run's results, its report and its table of predictions."""

import json

import numpy as np

from lscnet_jax.config import ModelConfig, parts
from lscnet_jax.config.sections import EFFICIENTAT
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.evaluation.results import RunResults, summarise
from lscnet_jax.reporting import figures, pages, summaries
from lscnet_jax.reporting.detections import event_table
from lscnet_jax.reporting.tables import Table, percent
from lscnet_jax.store.run import PREDICTIONS, REPORT, RESULTS, Run
from lscnet_jax.system import files
from lscnet_jax.tasks.ranking import precision_and_recall

_WORST_MISTAKES = 25
_MOST_CURVES = 10


def _predictions_table(predictions: OutOfFold) -> Table:
    catalog, rounded = predictions.catalog, predictions.calibrated.round(6).tolist()
    entries = (catalog.entries[clip] for clip in predictions.clips)
    rows = [
        [
            entry.id,
            entry.fold,
            catalog.names_of(entry),
            predictions.chosen_names(row),
            *rounded[row],
        ]
        for row, entry in enumerate(entries)
    ]
    return Table(
        ["clip", "fold", "label", "predicted", *(f"p({name})" for name in catalog.classes)], rows
    )


def _mistakes(predictions: OutOfFold) -> Table:
    """The wrong clips that were given the least probability of being what they are."""
    catalog, given = predictions.catalog, predictions.calibrated
    of_truth = np.choose(predictions.truth + 1, [np.ones_like(given), 1 - given, given]).min(axis=1)
    worst = [row for row in np.argsort(of_truth, kind="stable") if not predictions.hits[row]]
    rows = [
        [
            (entry := catalog.entries[predictions.clips[row]]).id,
            entry.fold,
            f"{catalog.names_of(entry)} ({percent(float(of_truth[row]))})",
            f"{predictions.chosen_names(row) or 'nothing'} ({percent(given[row].max())})",
        ]
        for row in worst[:_WORST_MISTAKES]
    ]
    return Table(["Clip", "Fold", "Labelled", "Predicted"], rows)


def _network_name(model: ModelConfig) -> str:
    ours = {"lscnet": f"LSCNet-{model.depth}", "scnet": f"SCNet-{model.depth}"}
    ours[EFFICIENTAT] = f"EfficientAT mn{round(10 * model.width):02} (Schmid, Koutini and Widmer)"
    name = ours.get(model.architecture) or parts.without_checksums(model.architecture)
    return f"{name} with {model.bodies} bodies" if model.bodies > 1 else name


def _curves(run: Run, folds: list[str | None]) -> str:
    curves = {fold: run.outcome(run.split(fold)).facts().curves for fold in folds}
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


def _precision_against_recall(predictions: OutOfFold) -> str | None:
    """For the commonest classes, and for all together."""
    truth, probabilities = predictions.truth, predictions.probabilities
    if predictions.untuned_rule.task.IS_EXCLUSIVE or not (counts := (truth > 0).sum(axis=0)).any():
        return None
    commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_CURVES)]
    with figures.new_figure(8, 4) as figure:
        axes, names = figure.subplots(), ["All classes"]
        axes.step(
            *precision_and_recall(probabilities.ravel(), truth.ravel())[::-1], "k", linewidth=2
        )
        for label in commonest.tolist():
            axes.step(
                *precision_and_recall(probabilities[:, label], truth[:, label])[::-1], linewidth=1
            )
            names.append(figures.short(predictions.catalog.classes[label]))
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.01))
        figure.legend(list(axes.lines), names, loc="outside right center")
        return figures.data_address(figures.encoded(figure, "svg"))


def _render(run: Run, predictions: OutOfFold, results: RunResults) -> str:
    scored = bool(results["clips"])
    return pages.render(
        "report.html",
        results=results,
        origin=run.catalog.origin,
        config=run.config,
        network=_network_name(run.config.model),
        headline=summaries.headline(results),
        cautions=list(summaries.cautions(results)),
        folds=summaries.fold_table(results),
        ties=summaries.tie_table(results),
        made_folds=run.catalog.has_made_folds,
        classes=scored and summaries.class_table(results),
        confusion=pages.confusion_of([predictions]),
        ranking=_precision_against_recall(predictions),
        events="events" in results and event_table(results["events"]),
        mistakes=_mistakes(predictions),
        curves=_curves(run, [*predictions.by_fold, *([None] if results["refit"] else [])]),
        skipped=Table(["Clip", "Cause"], list(results["skipped"].items())),
        settings=summaries.settings_table(run.config.to_dict()),
    )


def publish(run: Run) -> RunResults:
    """Write the results of every fold that has finished, in this job or in any other."""
    with files.locked(run.folder / ".results.lock"):
        predictions = OutOfFold.of(run)
        results = summarise(run, predictions)
        files.write_whole(run.folder / PREDICTIONS, _predictions_table(predictions).csv())
        files.write_whole(run.folder / REPORT, _render(run, predictions, results))
        files.write_whole(run.folder / RESULTS, json.dumps(results, indent=2) + "\n")
    return results
