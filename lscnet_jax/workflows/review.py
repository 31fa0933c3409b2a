"""A page on which a listener confirms, rejects or relabels what a model found."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lscnet_jax.audio.headers import read_header
from lscnet_jax.datasets.labels import as_text
from lscnet_jax.errors import AudioError, ConfigError, DataError
from lscnet_jax.reporting.page_files import PageFile
from lscnet_jax.reporting.tables import one_line
from lscnet_jax.reviewing.excerpts import Excerpt, make_excerpt
from lscnet_jax.reviewing.items import Item, Selection, sample_events
from lscnet_jax.reviewing.page import review_page
from lscnet_jax.store.event_tables import EVENTS, read_event_tables
from lscnet_jax.store.run import RUN
from lscnet_jax.system.files import PathLike, as_path, digest
from lscnet_jax.system.progress import log, progress, some
from lscnet_jax.system.workers import ordered_map

MAX_ITEMS = 5000


class Review(NamedTuple):
    page: str
    items: list[Item]
    """Those on the page, in its order."""
    candidates: int
    """How many events or clips they were chosen from."""
    failed: dict[str, str]
    """Recordings that could not be read, each with the cause."""


def _select(source: PathLike, most: int, seed: int, cache: PathLike | None) -> Selection:
    folder = as_path(source)
    if (folder / RUN).exists():
        from lscnet_jax.reviewing.runs import doubted_clips  # Events need none of its imports.

        return doubted_clips(folder, most, cache)
    if folder.is_dir() and not (folder / EVENTS).exists():
        raise DataError(f"{source} is no timeline or work folder: it has no {EVENTS} or {RUN}.")
    table = read_event_tables(source)
    # Moved files are set aside first, so that their events take no place on the page.
    with_events = [table.recordings[index].path for index in set(table.recording_index.tolist())]
    moved = {path for path in with_events if not Path(path).is_file()}
    failed = table.failures | {as_text(path): "no such file" for path in sorted(moved)}
    return dataclasses.replace(sample_events(table, most, seed, moved), failed=failed)


def _excerpts(items: Sequence[Item]) -> tuple[list[tuple[Item, Excerpt]], dict[str, str]]:
    """The items that can be heard, and what is wrong with the other items' files."""
    header_of = functools.cache(read_header)

    def attempt(item: Item) -> Excerpt | str:
        try:
            return make_excerpt(item, header_of(item.path))
        except AudioError as error:
            return str(error)

    shown, failed = [], {}
    with progress("Cutting excerpts", len(items), "item") as bar:
        for item, result in zip(items, ordered_map(attempt, items), strict=True):
            if isinstance(result, Excerpt):
                shown.append((item, result))
            else:
                failed[as_text(item.path)] = as_text(result)
            bar.update()
    return shown, failed


def review(
    events: PathLike,
    out: PathLike = "review.html",
    *,
    max_items: int = 500,
    seed: int = 0,
    cache: PathLike | None = None,
) -> Review:
    """Write a review page of a timeline folder, a table of events, or a work folder's clips.

    Of more than `max_items` events it shows a sample, which `seed` draws.
    """
    if not 1 <= operator.index(max_items) <= MAX_ITEMS:
        raise ConfigError(f"--max-items must be from 1 to {MAX_ITEMS}, not {max_items}.")
    if operator.index(seed) < 0:
        raise ConfigError(f"--seed must not be negative, unlike {seed}.")
    page = PageFile.claim(out, "review")
    selection = _select(events, int(max_items), seed, cache)
    shown, unreadable = _excerpts(selection.items)
    failed = selection.failed | unreadable
    if failed and not shown:
        causes = [one_line(f"{path}: {cause}") for path, cause in failed.items()]
        raise DataError(f"Nothing in {events} can be heard. {some(causes, 3)}.")

    identity = digest([str(page.path), str(as_path(events)).removesuffix(EVENTS).rstrip("/\\")])
    selection = dataclasses.replace(selection, failed=failed)
    page.write(review_page(selection, shown, identity, f"{as_text(page.path.stem)}.csv"))
    log.info("Wrote %s, with %d of %d to review", page.path, len(shown), selection.candidates)
    return Review(str(page.path), [item for item, _ in shown], selection.candidates, failed)
