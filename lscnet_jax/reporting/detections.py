"""Event scores as a table."""

from lscnet_jax.evaluation.event_scores import EventScores
from lscnet_jax.reporting.tables import Table, percent


def event_table(scores: EventScores) -> Table:
    rows = [
        [
            name,
            *(percent(own["segment"][key]) for key in ("precision", "recall", "f1")),
            percent(own["event"]["f1"]),
            f"{own['found']} of {own['references']}",
            f"{own['false_alarms_per_hour']:.1f}",
        ]
        for name, own in (*scores["classes"].items(), ("All", scores["micro"]))
    ]
    header = [
        "Class",
        "Segment precision",
        "Recall",
        "F1",
        "Event F1",
        "Found",
        "False alarms an hour",
    ]
    return Table(header, rows)
