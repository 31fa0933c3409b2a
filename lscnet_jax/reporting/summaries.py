"""Scores in words and tables, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping
from typing import cast

from lscnet_jax.config import flatten
from lscnet_jax.evaluation.results import EventResults, OtherDataResults, Results, RunResults
from lscnet_jax.reporting.detections import event_table
from lscnet_jax.reporting.tables import Table, one_line, percent
from lscnet_jax.store.catalog import COPIED, IDENTICAL
from lscnet_jax.system.progress import some
from lscnet_jax.tasks.task import task_named


def _fold_cautions(results: RunResults) -> Iterator[str]:
    split = results["split"]
    if split.startswith("split by") and results["clips"]:
        if results["grouped_share"] < 1:
            yield (
                f"The folds are {split}. If files without a group share a session, site or "
                "speaker, the score is too high: give them groups, by subfolder, a group column "
                "or --group-by."
            )
        for tie in results["ties"]:
            if tie["reason"] in (COPIED, IDENTICAL):
                yield (
                    f"{tie['clips']} clips have {tie['reason']}, such as "
                    f"{' and '.join(tie['example'][:2])}, and share a fold with their like. "
                    "A fold column in a CSV file overrules this."
                )
    if leaks := results["leaks"]:
        examples = some([" and ".join(clips[:: len(clips) - 1]) for clips in leaks], 5)
        parts = "the parts of the given split" if split == "given split" else "folds"
        what = (
            f"{len(leaks)} recordings or groups lie" if leaks[1:] else "one recording or group lies"
        )
        yield f"Leaks across {parts}: {what} in several ({examples})."


def _run_cautions(results: RunResults) -> Iterator[str]:
    if (unfinished := results["unfinished_folds"]) and results["clips"]:
        yield f"This is not a full cross-validation. Folds not yet run: {', '.join(unfinished)}."
    missing = results["missing"]
    if missing["folds"]:
        yield (
            f"The data lacks the official folds {', '.join(missing['folds'])}, so this score "
            "cannot be compared with published ones."
        )
    if missing["clips"]:
        counts = ", ".join(f"{count} from fold {fold}" for fold, count in missing["clips"].items())
        names = f" ({some(missing['files'])})" if missing["files"] else ""
        yield f"Official clips are missing: {counts}{names}."
    yield from _fold_cautions(results)
    yield from results["notes"]
    if chosen := results["chosen"]:
        yield f"Chosen from the data: {', '.join(chosen)}."


def _other_data_cautions(results: OtherDataResults | EventResults) -> Iterator[str]:
    if seen := results["trained_on"]:
        yield f"{len(seen)} clips that the model was trained on are left out: {some(seen, 3)}."
    if unknown := results["unknown_classes"]:
        count = sum(unknown.values())
        yield f"{count} labels of classes unknown to the model are left out: {some(list(unknown))}."


def _of_a_run(results: Results) -> RunResults | None:
    return cast(RunResults, results) if "folds" in results else None


def cautions(results: Results) -> Iterator[str]:
    """All that a reader must know before trusting the score."""
    if results["synthetic"]:
        yield "The data is synthetic: this score says nothing about real recordings."
    run = _of_a_run(results)
    yield from _run_cautions(run) if run else _other_data_cautions(cast(OtherDataResults, results))
    if skipped := results["skipped"]:
        yield f"{len(skipped)} unusable clips were skipped: {some(list(skipped))}."


def headline(results: Results) -> dict[str, str]:
    if not results["clips"]:
        return {}
    values, run = cast(Mapping[str, float | None], results), _of_a_run(results)
    scores = {
        title: percent(values[key], values.get(f"{key}_std"))
        for key, title in task_named(results["task"]).TITLES.items()
    }
    if run and "validation_accuracy" in run:
        name = "Validation" if run["split"] == "given split" else "Inner validation"
        scores[name] = percent(run["validation_accuracy"])
    return scores | {"Clips scored": f"{results['clips']:,}"}


def fold_table(results: RunResults) -> Table:
    rows = [
        [fold, percent(own["accuracy"]), own["clips"], f"{own['seconds']:.0f} s"]
        for fold, own in results["folds"].items()
    ]
    return Table(
        ["Fold", task_named(results["task"]).TITLES["accuracy"], "Clips", "Training"], rows
    )


def tie_table(results: RunResults) -> Table:
    rows = [
        [
            tie["reason"].capitalize(),
            *(tie[key] for key in ("sets", "clips", "sets_across_folds")),
            ", ".join(tie["example"]),
        ]
        for tie in results["ties"]
    ]
    return Table(["Reason", "Sets", "Clips", "Sets that leak", "For example"], rows)


def class_table(results: Results) -> Table:
    columns = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    if not task_named(results["task"]).IS_EXCLUSIVE:
        columns["average_precision"] = "Average precision"
    rows = [
        [name, *(percent(own.get(key) if own["clips"] else None) for key in columns), own["clips"]]
        for name, own in results["per_class"].items()
    ]
    return Table(["Class", *columns.values(), "Clips"], rows)


def settings_table(settings: Mapping[str, object]) -> Table:
    rows = [
        [name, ", ".join(value) if isinstance(value, tuple) else str(value)]
        for name, value in flatten(settings).items()
    ]
    return Table(["Setting", "Value"], rows)


def describe(results: Results, *, classes: bool = False) -> str:
    """The results for a terminal."""
    blocks = [one_line(results["scope"]) + "\n"]
    if classes:
        blocks.append(class_table(results).text())
    if (run := _of_a_run(results)) and run["folds"]:
        blocks.append(fold_table(run).text())
    if run and "events" in run:
        blocks.append(event_table(run["events"]).text())
    blocks.append("".join(f"{name}: {value}\n" for name, value in headline(results).items()))
    blocks.append("".join(f"Note: {one_line(caution)}\n" for caution in cautions(results)))
    return "\n".join(filter(None, blocks))


def describe_events(results: EventResults) -> str:
    notes = list(_other_data_cautions(results))
    notes += [f"Skipped {name}: {cause}" for name, cause in results["skipped"].items()]
    blocks = [one_line(results["scope"]) + "\n", event_table(results).text()]
    return "\n".join([*blocks, *(f"Note: {one_line(note)}" for note in notes)])
