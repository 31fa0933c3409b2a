"""What `predict` prints: labels or events, as a table, CSV or JSON."""

import json
from collections.abc import Mapping, Sequence

from lscnet_jax.audio.headers import read_header
from lscnet_jax.errors import AudioError
from lscnet_jax.inference.answers import Prediction
from lscnet_jax.reporting.raven import selection_table
from lscnet_jax.reporting.tables import Cell, Table, percent
from lscnet_jax.tasks.decision import SILENCE
from lscnet_jax.tasks.events import Event

_MOST_LABELS = 4


def _brief(each: Prediction) -> list[Cell]:
    if each.error:
        return [each.path or "", "(error)", "", ""]
    ranked = sorted(each.probabilities.items(), key=lambda pair: -pair[1])
    shown = each.labels[:_MOST_LABELS]
    runner_up = next(
        (f"{name} {percent(value)}" for name, value in ranked if name not in shown), ""
    )
    if not shown:
        is_silent = each.label == SILENCE
        return [
            each.path or "",
            each.label or "(below threshold)",
            "",
            "" if is_silent else runner_up,
        ]
    values = (percent(each.probabilities[name]) for name in shown)
    return [each.path or "", "; ".join(shown), "; ".join(values), runner_up]


def format_predictions(predictions: Sequence[Prediction], form: str) -> str:
    if form == "json":
        items = [
            {"path": each.path, "error": each.error}
            if each.error
            else {
                "path": each.path,
                "label": each.label,
                "labels": each.labels,
                "familiarity": each.familiarity,
                "probabilities": each.probabilities,
            }
            for each in predictions
        ]
        return json.dumps(items, indent=2) + "\n"
    if form == "table":
        return Table(["Path", "Label", "Probability", "Next"], [*map(_brief, predictions)]).text()
    classes = max((list(each.probabilities) for each in predictions), key=len, default=[])
    rows = [
        [each.path or "", "; ".join(each.labels) or each.label or "", each.error or ""]
        + ["" if each.error else round(each.probabilities[name], 6) for name in classes]
        for each in predictions
    ]
    return Table(["path", "label", "error", *(f"p({name})" for name in classes)], rows).csv()


def format_events(results: Mapping[str, list[Event] | AudioError], form: str) -> str:
    if form == "raven":
        events = {
            path: found for path, found in results.items() if not isinstance(found, AudioError)
        }
        headers = {path: read_header(path) for path in events}
        top_hz = min((rate_hz / 2 for rate_hz, _ in headers.values()), default=0)
        lengths_s = {path: seconds for path, (_, seconds) in headers.items()}
        return selection_table(events, lengths_s, low_hz=0, high_hz=top_hz)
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
