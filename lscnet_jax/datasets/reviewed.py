"""The table that the review page saves: a verdict on one class in one span a row."""

from collections.abc import Sequence

from lscnet_jax.datasets.clips import is_background
from lscnet_jax.datasets.labels import Meaning, usual_names
from lscnet_jax.datasets.rows import Row
from lscnet_jax.datasets.sheet import Column, Sheet
from lscnet_jax.errors import DataError

_VERDICTS = ("confirmed", "relabelled", "rejected")
_HEADINGS = {"path", "start", "end", "label", "verdict"}


def verdicts_of(sheet: Sheet) -> Column | None:
    """The column of verdicts, if the review page wrote this table."""
    column = sheet.find("verdict")
    is_ours = column and any(value.lower() in _VERDICTS for value in column.values)
    return column if is_ours and {c.key for c in sheet.columns} >= _HEADINGS else None


def read_verdicts(rows: Sequence[Row], verdicts: Column, notes: list[str]) -> list[Meaning]:
    """What each row says, which is nothing of the classes that it does not name."""
    said = []
    for row, verdict in zip(rows, map(str.lower, verdicts.cells), strict=True):
        if verdict not in _VERDICTS:
            raise DataError(
                f"{row.where}: the verdict {verdict!r} is none of {', '.join(_VERDICTS)}"
            )
        label, is_rejected = "".join(row.written[:1]), verdict == "rejected"
        name = label.removeprefix("-") if is_rejected else label
        if not name:
            raise DataError(f"{row.where} has no label")
        said.append((name, is_rejected))
    usual = usual_names([name for name, _ in said], notes)
    notes.append("Read as reviewed clips: a row says nothing of other classes, or of other time.")
    return [
        Meaning((), (usual[name],))
        if is_rejected
        else Meaning((usual[name],), None if is_background(name) else ())
        for name, is_rejected in said
    ]
