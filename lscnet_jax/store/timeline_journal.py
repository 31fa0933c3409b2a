"""What a timeline folder holds, as a line of JSON a recording, so that a killed job can go on."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
from etils import epath

from lscnet_jax.store import outputs
from lscnet_jax.store.event_tables import EVENTS, RECORDINGS
from lscnet_jax.system.files import digest, is_remote, locked, write_whole
from lscnet_jax.tasks.events import Event

JOURNAL, _LOCK = ".timelines.jsonl", ".timelines.lock"
_HEADER = b'{"format": "lscnet-timelines", "version": 1}\n'


class Record(NamedTuple):
    """One recording's result, and what it depends on."""

    path: str
    """Absolute, under the name that the user gave: a link's name may hold the time."""
    real_path: str
    stamp: str
    settings: str
    """A hash of the model and the options."""
    seconds: float | None
    events: list[Event]
    error: str
    output_bytes: list[int]
    """The sizes of its own files. They are not synced, so a power cut may leave them short."""


def stamp_of(path: str) -> str | None:
    """What changes whenever a file does. None where there is no file."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    # The change time too, since a copy can keep a file's size and modification time.
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return None if Path(path).is_dir() else stamp


def _line(content: Record | str) -> bytes:
    return json.dumps(content).encode() + b"\n"


class Journal:
    """A line is a `Record`, which replaces any earlier one of its file, or the hash of a table
    that we wrote. Only those tables may be replaced: an edited one is somebody's work."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder, self._path = folder, folder / JOURNAL
        self.records: dict[str, Record] = {}
        self._table_hashes: set[str] = set()
        outputs.refuse_foreign(self._path, lambda file: file.read(len(_HEADER)) == _HEADER)
        for line in self._path.read_bytes().splitlines()[1:] if self._path.exists() else []:
            # A line that a kill cut short is work to do again.
            with contextlib.suppress(ValueError, msgspec.ValidationError):
                if isinstance(content := json.loads(line), str):
                    self._table_hashes.add(content)
                else:
                    record = msgspec.convert(content, Record)
                    self.records[record.real_path] = record
        self._refuse_foreign_tables()

    def _is_our_table(self, file: IO[bytes]) -> bool:
        return digest(file.read()) in self._table_hashes

    def _refuse_foreign_tables(self) -> None:
        for name in (EVENTS, RECORDINGS):
            outputs.refuse_foreign(self._folder / name, self._is_our_table)

    def rewrite(self) -> None:
        lines = map(_line, [*sorted(self._table_hashes), *self.records.values()])
        write_whole(self._path, _HEADER + b"".join(lines))

    def add(self, record: Record) -> None:
        self.records[record.real_path] = record
        if not is_remote(self._path):  # A bucket cannot append, and gets all lines at the end.
            with self._path.open("ab") as file:
                file.write(_line(record))

    def replace_tables(self, tables: Mapping[str, bytes]) -> None:
        self._refuse_foreign_tables()
        # The hashes go first, so that after a kill both the old tables and the new are ours.
        self._table_hashes.update(map(digest, tables.values()))
        self.rewrite()
        for name, content in tables.items():
            write_whole(self._folder / name, content)


@contextlib.contextmanager
def open_journal(folder: epath.Path) -> Iterator[Journal]:
    """Jobs that share a folder take turns."""
    outputs.refuse_foreign(folder / _LOCK, lambda _: False)  # Ours is empty.
    with locked(folder / _LOCK):
        yield Journal(folder)
