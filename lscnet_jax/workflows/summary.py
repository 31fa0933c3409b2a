"""A timeline's events, counted by file, hour or day."""

import dataclasses
from typing import get_args

from lscnet_jax.activity import counts
from lscnet_jax.activity.lengths import with_lengths, without_empty_failures
from lscnet_jax.activity.schedule import read_schedule
from lscnet_jax.activity.tallies import Activity, By
from lscnet_jax.errors import ConfigError, DataError
from lscnet_jax.reporting.page_files import PageFile
from lscnet_jax.reporting.tables import one_line
from lscnet_jax.store.event_tables import read_event_tables
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import log, some


def summary(
    events: PathLike,
    by: By = "file",
    out: PathLike | None = None,
    *,
    utc_offset: str | float | None = None,
    names_utc_offset: str | float | None = None,
    name_pattern: str | None = None,
    per_recorder: bool = False,
) -> Activity:
    """Count a timeline folder's or a table's events. `out` gets a page with charts.

    The result's `table().csv()` is the CSV. By hour or day, times come from the files' names:

    - `utc_offset` is the clock that results are shown on, and that names in local time are on.
    - `names_utc_offset` is the recorders' clock, where it is another one.
    - `name_pattern`, such as `%d%m%y_%H%M%S`, reads names of other forms.
    - `per_recorder` gives each recorder its own rows.
    """
    if by not in get_args(By):
        raise ConfigError(f"--by must be file, hour or day, not {by!r}.")
    clock_options = (utc_offset, names_utc_offset, name_pattern)
    if by == "file" and (per_recorder or any(option is not None for option in clock_options)):
        raise ConfigError("Offsets, a name pattern and --per-recorder need --by hour or --by day.")
    page = None if out is None else PageFile.claim(out, "summary")

    table = with_lengths(read_event_tables(events))
    failed, usable = table.failures, without_empty_failures(table)
    if not usable.recordings:
        causes = [one_line(f" {path}: {cause}") for path, cause in failed.items()]
        raise DataError(f"{events} names no recording that could be read.{some(causes, 3)}")
    if by == "file":
        activity = counts.count_by_file(table)
    else:
        schedule = read_schedule(
            [recording.path for recording in usable.recordings],
            utc_offset=utc_offset,
            names_utc_offset=names_utc_offset,
            name_pattern=name_pattern,
        )
        activity = counts.count_by_clock(usable, schedule, by, per_recorder=per_recorder)
        activity = dataclasses.replace(activity, failed=failed)

    for note in activity.notes:
        log.info("%s", one_line(note))
    if page:
        from lscnet_jax.activity.page import summary_page  # Matplotlib is slow to import.

        page.write(summary_page(activity, table.name))
        log.info("Wrote %s", page.path)
    return activity
