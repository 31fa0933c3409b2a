"""What `predict` prints: labels or events, as a table, CSV or JSON."""

import json
from collections.abc import Mapping, Sequence

from lscnet_jax.errors import AudioError
from lscnet_jax.inference.classifier import Prediction
from lscnet_jax.reporting.tables import Cell, Table, percent
from lscnet_jax.tasks.events import Event


def _brief(each: Prediction) -> list[Cell]:
    if each.error:
        return [each.path or "", "(error)", "", ""]
    (best, first), (runner_up, second) = sorted(each.probabilities.items(), key=lambda p: -p[1])[:2]
    if each.label is None:
        return [each.path or "", "(below threshold)", "", f"{best} {percent(first)}"]
    if first == second:
        return [each.path or "", each.label, "", ""]
    return [each.path or "", each.label, percent(first), f"{runner_up} {percent(second)}"]


def format_predictions(predictions: Sequence[Prediction], form: str) -> str:
    if form == "json":
        items = [
            {"path": each.path, "error": each.error}
            if each.error
            else {"path": each.path, "label": each.label, "probabilities": each.probabilities}
            for each in predictions
        ]
        return json.dumps(items, indent=2) + "\n"
    if form == "table":
        return Table(["Path", "Label", "Probability", "Next"], [*map(_brief, predictions)]).text()
    classes = max((list(each.probabilities) for each in predictions), key=len, default=[])
    rows = [
        [each.path or "", each.label or "", each.error or ""]
        + ["" if each.error else round(each.probabilities[name], 6) for name in classes]
        for each in predictions
    ]
    return Table(["path", "label", "error", *(f"p({name})" for name in classes)], rows).csv()


def format_events(results: Mapping[str, list[Event] | AudioError], form: str) -> str:
    if form == "json":
        items = [
            {"path": path, "error": str(found)}
            if isinstance(found, AudioError)
            else {"path": path, "events": [event._asdict() for event in found]}
            for path, found in results.items()
        ]
        return json.dumps(items, indent=2) + "\n"
    rows = [
        [path, *event._replace(probability=round(event.probability, 4))]
        for path, found in results.items()
        for event in ([] if isinstance(found, AudioError) else found)
    ]
    table = Table(["path", *Event._fields], rows)
    return table.text() if form == "table" else table.csv()
