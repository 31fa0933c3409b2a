"""What `results.json` holds, and `train` and `evaluate` return."""

import dataclasses
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from lscnet_jax.datasets.folds import find_leaks
from lscnet_jax.evaluation.event_scores import EventScores
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.evaluation.statistics import spread
from lscnet_jax.evaluation.ties import Tie, describe_ties
from lscnet_jax.store.catalog import Catalog
from lscnet_jax.store.outcome import TrainingFacts
from lscnet_jax.store.run import Run
from lscnet_jax.tasks.scores import Scores


class Missing(TypedDict):
    """The folds of an official release that the data lacks, and the clips that its folds lack."""

    folds: list[str]
    clips: dict[str, int]
    files: list[str]


class Hardware(TypedDict):
    devices: dict[str, str | int]
    precision: str


class FoldResult(Hardware):
    accuracy: float
    clips: int
    seconds: float


class Results(Scores):
    """What any score must be read with. The task adds scores of its own."""

    task: str
    scope: str
    synthetic: bool
    skipped: dict[str, str]


class RunResults(Results, Hardware):
    complete: bool
    unfinished_folds: list[str]
    missing: Missing
    split: str
    grouped_share: float
    accuracy_over: str
    accuracy_std: float | None
    validation_accuracy: NotRequired[float]
    folds: dict[str, FoldResult]
    parameters: int
    macs: int
    refit: bool
    init_from: str | None
    chosen: list[str]
    events: NotRequired[EventScores]
    ties: list[Tie]
    leaks: list[list[str]]
    notes: list[str]


class OtherDataResults(Results):
    trained_on: list[str]
    unknown_classes: dict[str, int]


class EventResults(EventScores):
    scope: str
    trained_on: list[str]
    unknown_classes: dict[str, int]
    skipped: dict[str, str]


def hardware_of(facts: TrainingFacts) -> Hardware:
    return Hardware(devices=dataclasses.asdict(facts.devices), precision=facts.precision)


def accuracy_over(catalog: Catalog) -> str:
    """What `OutOfFold.accuracy` is the mean over."""
    return "clips" if catalog.has_made_folds or catalog.origin.given_split else "folds"


def missing_from(catalog: Catalog) -> Missing:
    official = catalog.origin.official_clips
    short = {f: official.get(f, 0) - len(catalog.in_folds([f])) for f in catalog.folds}
    return Missing(
        folds=[fold for fold in official if fold not in catalog.folds],
        clips={fold: count for fold, count in short.items() if count > 0},
        files=catalog.origin.missing_files,
    )


def scope_of(catalog: Catalog, folds: Sequence[str]) -> str:
    """What a score was measured on, so that no part is taken for the whole."""
    missing, name = missing_from(catalog), catalog.origin.name
    if not folds:
        return f"{name}, not {'tested' if catalog.origin.given_split else 'cross-validated'}"
    if catalog.origin.given_split:
        return f"{name}, {len(catalog.in_folds(folds))} {folds[0]} clips (given split)"
    covered = f"{len(folds)} folds"
    if len(folds) < len(catalog.folds) or missing["folds"]:
        total = len(catalog.folds) + len(missing["folds"])
        covered = f"fold{'s' * (len(folds) > 1)} {', '.join(folds)} only, of {total}"
    lacking = f", {sum(missing['clips'].values())} clips missing" if missing["clips"] else ""
    return f"{name}, {covered} ({catalog.folding_in_words}{lacking})"


def summarise(run: Run, predictions: OutOfFold) -> RunResults:
    """Of a run with at least one finished model."""
    catalog, scored, entries = run.catalog, list(predictions.by_fold), run.catalog.entries
    facts = {fold: run.outcome(run.split(fold)).facts() for fold in scored}
    refit, accuracies = run.outcome(run.split(None)), predictions.fold_accuracies()
    last = facts[scored[-1]] if scored else refit.facts()
    leaks = find_leaks([entry.fold for entry in entries], [entry.ties for entry in entries])
    results: RunResults = {
        "task": catalog.task,
        "scope": scope_of(catalog, scored),
        "complete": len(scored) == len(catalog.test_folds),
        "unfinished_folds": [fold for fold in catalog.test_folds if fold not in scored],
        "missing": missing_from(catalog),
        "synthetic": catalog.origin.synthetic,
        "split": catalog.folding_in_words,
        "grouped_share": catalog.grouped_share,
        **predictions.scores(),
        "accuracy_over": accuracy_over(catalog),
        "accuracy_std": spread(list(accuracies.values())),
        "folds": {
            fold: {
                "accuracy": accuracies[fold],
                "clips": len(predictions.by_fold[fold].pooled.is_silent),
                "seconds": facts[fold].seconds,
                **hardware_of(facts[fold]),
            }
            for fold in scored
        },
        "parameters": last.parameters,
        "macs": last.macs,
        **hardware_of(last),
        "refit": refit.exists(),
        "init_from": run.start.name if run.start else None,
        "chosen": list(run.chosen),
        "ties": describe_ties(entries),
        "leaks": [[entries[i].id for i in clips] for clips in leaks],
        "skipped": catalog.skipped,
        "notes": catalog.origin.notes,
    }
    if scored and run.split(scored[0]).validation:
        results["validation_accuracy"] = OutOfFold.of(run, scored, inner=True).accuracy()
    if events := predictions.event_scores():
        results["events"] = events
    return results
