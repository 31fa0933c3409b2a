"""Settling how long each recording was, which every rate rests on."""

import dataclasses

import numpy as np

from lscnet_jax.audio.headers import read_header
from lscnet_jax.errors import AudioError
from lscnet_jax.store.event_tables import EventTable, RecordingRow
from lscnet_jax.system.workers import ordered_map

_ROUNDING_S = 0.5


def _with_length(recording: RecordingRow) -> RecordingRow:
    try:
        return recording._replace(seconds=read_header(recording.path).seconds)
    except AudioError as error:
        return recording._replace(error=str(error))


def with_lengths(table: EventTable) -> EventTable:
    """The table with a length or an error for every recording, never both."""
    unknown = [row for row in table.recordings if row.seconds is None and not row.error]
    measured = {row.path: row for row in ordered_map(_with_length, unknown)}
    last_end_s = np.zeros(len(table.recordings))
    np.maximum.at(last_end_s, table.recording_index, table.end_s)
    recordings = []
    for listed, end_s in zip(table.recordings, last_end_s.tolist(), strict=True):
        path, seconds, error = measured.get(listed.path, listed)
        if not error and end_s > (seconds or 0) + _ROUNDING_S:
            error = f"an event ends at {end_s:g} s, past the file's end, {seconds or 0:g} s"
        recordings.append(RecordingRow(path, None if error else seconds, error))
    return dataclasses.replace(table, recordings=recordings)


def without_empty_failures(table: EventTable) -> EventTable:
    """The table without failed recordings that have no event. They need no time in their names."""
    kept = np.array([not row.error for row in table.recordings], bool)
    kept[table.recording_index] = True
    return dataclasses.replace(
        table,
        recordings=[row for row, is_kept in zip(table.recordings, kept, strict=True) if is_kept],
        recording_index=(kept.cumsum() - 1)[table.recording_index],
    )
