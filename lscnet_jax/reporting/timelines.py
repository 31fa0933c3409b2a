"""A timeline folder's files: a CSV, an Audacity label track and a picture of each recording, and
two tables of them all."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, NamedTuple, Self

from etils import epath

from lscnet_jax.reporting.tables import Table, one_line
from lscnet_jax.reporting.timeline_picture import timeline_png
from lscnet_jax.store import outputs
from lscnet_jax.store.event_tables import EVENTS, RECORDINGS, EventRow, RecordingRow
from lscnet_jax.system.files import digest, write_whole
from lscnet_jax.tasks.events import Event
from lscnet_jax.tasks.timelines import Timeline


def _audacity(events: Sequence[Event]) -> str:
    return "".join(f"{e.start_s:.3f}\t{e.end_s:.3f}\t{one_line(e.label)}\n" for e in events)


def _is_our_picture(file: IO[bytes]) -> bool:
    """Drawn by this release, or with Matplotlib by an earlier one."""
    is_current = outputs.is_picture(file)
    file.seek(0)
    return is_current or outputs.is_timeline_picture(file)


class TimelineFiles(NamedTuple):
    """Where one recording's timeline goes."""

    table: epath.Path
    label_track: epath.Path
    picture: epath.Path

    @classmethod
    def of(cls, recording: str, folder: epath.Path) -> Self:
        # Recorders reuse names from folder to folder, and one file's must not replace another's.
        name = f"{Path(recording).stem[:100]}-{digest(str(Path(recording).resolve()))[:6]}"
        return cls(*(folder / f"{name}.{suffix}" for suffix in ("csv", "txt", "png")))

    def refuse_foreign(self) -> None:
        outputs.refuse_foreign(self.table, outputs.is_event_table)
        outputs.refuse_foreign(self.label_track, outputs.is_label_track)
        outputs.refuse_foreign(self.picture, _is_our_picture)

    def sizes(self) -> list[int]:
        """In bytes, of those that exist."""
        return [path.stat().length for path in self if path.exists()]

    def write(self, timeline: Timeline) -> list[int]:
        """Gives the files' sizes."""
        events = timeline.events
        rows = [event._replace(probability=round(event.probability, 4)) for event in events]
        texts = (Table(Event._fields, rows).csv(), _audacity(events))
        contents = [*(text.encode(errors="replace") for text in texts), timeline_png(timeline)]
        for path, content in zip(self, contents, strict=True):
            write_whole(path, content, sync=False)
        return [len(content) for content in contents]

    def remove(self) -> None:
        for path in self:
            path.unlink(missing_ok=True)


def folder_tables(
    recordings: Iterable[RecordingRow], events: Iterable[EventRow]
) -> dict[str, bytes]:
    """The content of each of the two tables, by its file's name."""
    recording_rows = [
        (path, "" if seconds is None else round(seconds, 3), error)
        for path, seconds, error in recordings
    ]
    event_rows = [
        (path, round(start_s, 3), round(end_s, 3), label, round(probability, 4))
        for path, start_s, end_s, label, probability in events
    ]
    tables = {
        EVENTS: Table(EventRow._fields, event_rows),
        RECORDINGS: Table(RecordingRow._fields, recording_rows),
    }
    # A file's name need not be UTF-8, and must still lead to the file.
    return {name: table.csv().encode(errors="surrogateescape") for name, table in tables.items()}
