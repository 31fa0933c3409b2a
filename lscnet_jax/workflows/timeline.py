"""The events in any number of recordings, written to a folder. The same call resumes."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from etils import epath

from lscnet_jax.audio.finding import expand
from lscnet_jax.config import parts
from lscnet_jax.errors import AudioError
from lscnet_jax.inference.classifier import Classifier
from lscnet_jax.reporting.timelines import TimelineFiles, folder_tables
from lscnet_jax.store.event_tables import EVENTS, EventRow, RecordingRow
from lscnet_jax.store.timeline_journal import Journal, Record, open_journal, stamp_of
from lscnet_jax.system.files import PathLike, as_path, digest
from lscnet_jax.system.progress import log, some
from lscnet_jax.tasks.events import Event
from lscnet_jax.tasks.timelines import Timeline


class _Job(NamedTuple):
    """One recording, as it was before we read it."""

    path: str
    real_path: str
    stamp: str | None
    files: TimelineFiles

    @classmethod
    def of(cls, path: str, folder: epath.Path) -> Self:
        return cls(path, os.path.realpath(path), stamp_of(path), TimelineFiles.of(path, folder))

    def is_done(self, record: Record | None, settings: str) -> bool:
        """A failure is tried again, since its cause may have passed."""
        if record is None or record.error:
            return False
        is_current = (record.stamp, record.settings) == (self.stamp, settings)
        return is_current and record.output_bytes == self.files.sizes()

    def finish(self, found: Timeline | AudioError, settings: str, journal: Journal) -> None:
        if self.stamp is None:  # A mistyped name or an unplugged disk must not erase results.
            return
        path = os.path.abspath(self.path)  # noqa: PTH100
        facts = (path, self.real_path, self.stamp, settings)
        if isinstance(found, AudioError):
            self.files.remove()  # They would be of an earlier content or model.
            journal.add(Record(*facts, None, [], str(found), []))
        else:
            sizes = self.files.write(found)
            journal.add(Record(*facts, float(found.edges_s[-1]), found.events, "", sizes))


def _write_tables(journal: Journal) -> None:
    # A bad file that has since been removed is no longer a fault.
    kept = [r for r in journal.records.values() if not r.error or Path(r.path).exists()]
    kept.sort(key=lambda record: record.path)
    recordings = (RecordingRow(record.path, record.seconds, record.error) for record in kept)
    events = (EventRow(record.path, *event) for record in kept for event in record.events)
    journal.replace_tables(folder_tables(recordings, events))


def _warn_of_other_settings(records: Iterable[Record], settings: str) -> None:
    if others := [r.path for r in records if r.settings != settings and not r.error]:
        log.warning(
            "%s also holds results of another model or threshold, for %s. Give those files "
            "again, or use another --out.",
            EVENTS,
            some(others, 3),
        )


def timeline(
    paths: PathLike | Sequence[PathLike],
    model: PathLike | None = None,
    *,
    out: PathLike = "timelines",
    fold: str | None = None,
    threshold: float | None = None,
    closed_set: bool = False,
    code: parts.Code = None,
    cache: PathLike | None = None,
) -> dict[str, list[Event] | AudioError]:
    """Each file's events, or why it has none.

    `out` gets a CSV, labels and a picture of each file, and `events.csv` and `recordings.csv`
    of all that any call has put there. A file that is done there already is not read again.
    """
    classifier = Classifier.load(model, fold=fold, code=code, cache=cache)
    settings = digest([classifier.identity(), threshold and float(threshold), closed_set])
    folder, listed = as_path(out), [paths] if isinstance(paths, str | os.PathLike) else paths
    named = [_Job.of(file, folder) for path in listed for file in expand(path)]
    jobs: dict[str, _Job] = {}
    for job in named:  # A file that is reached under two names counts once.
        jobs.setdefault(job.real_path, job)

    with open_journal(folder) as journal:
        for job in jobs.values():
            job.files.refuse_foreign()
        left = [
            j for j in jobs.values() if not j.is_done(journal.records.get(j.real_path), settings)
        ]
        if done := len(jobs) - len(left):
            log.info("%d of %d recordings are done already.", done, len(jobs))
        to_read = [job.path for job in left]
        results = classifier.timelines(to_read, threshold=threshold, closed_set=closed_set)
        errors: dict[str, AudioError] = {}
        journal.rewrite()  # New lines must not join one that a kill cut short.
        try:
            for job, (_, found) in zip(left, results, strict=True):
                job.finish(found, settings, journal)
                if isinstance(found, AudioError):
                    errors[job.real_path] = found
        finally:
            _write_tables(journal)

    log.info("Wrote %s, and each recording's own files beside it.", folder / EVENTS)
    _warn_of_other_settings(journal.records.values(), settings)
    return {j.path: errors.get(j.real_path) or journal.records[j.real_path].events for j in named}
