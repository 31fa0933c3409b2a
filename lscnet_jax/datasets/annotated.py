"""A folder of recordings with their annotation files."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from lscnet_jax.datasets.clips import Clip, Dataset, Origin
from lscnet_jax.datasets.headings import is_raven_header, names_role
from lscnet_jax.datasets.labels import as_text
from lscnet_jax.datasets.locating import Namesakes
from lscnet_jax.datasets.rows import Row, as_recordings, meanings_of
from lscnet_jax.datasets.splits import settle_splits, split_named
from lscnet_jax.datasets.table import events_note, naming, read_listing, read_text, sheet_of
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

_SUFFIXES = (".txt", ".tsv", ".csv", ".ann", ".lab")


def _text_files(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        for name in names:
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield Path(folder, name)


def _is_annotation(path: Path, mapped: Mapping[str, str], *, is_namesake: bool) -> bool:
    """Whether its first lines are those of timed labels, and not of a transcript or a read-me."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        top = "".join(file.readline(4096) for _ in range(20))
    try:
        sheet = sheet_of(top, mapped)
    except DataError:
        return False
    headings = [column.heading for column in sheet.columns]
    has_times = "start" in mapped or names_role(headings, "start") or is_raven_header(headings)
    return has_times and (is_namesake or bool(sheet.lines))


def _with_split(clips: list[Clip], notes: list[str]) -> list[Clip]:
    """Top folders such as `train` and `test` as the split."""
    named = [split_named(clip.id.partition("/")[0]) or "" for clip in clips]
    splits = settle_splits(named, notes) if all(named) else None
    if splits is None:
        return clips
    return [dataclasses.replace(c, fold=split) for c, split in zip(clips, splits, strict=True)]


def read_annotated_folder(
    root: Path, files: list[str], mapped: Mapping[str, str], task: str | None
) -> Dataset | None:
    """None unless the audio `files` below `root` are annotated, and not sorted into classes."""
    audio = Namesakes(root, files)
    namesakes = {path: audio.candidates(path) for path in sorted(_text_files(root))}
    folders = {file.rpartition("/")[0] for file in files}
    may_be_classes = len(folders) > 1 and "" not in folders and task != "events"
    tables = [
        path
        for path, own in namesakes.items()
        if (own or not may_be_classes) and _is_annotation(path, mapped, is_namesake=bool(own))
    ]
    # A few clips in class folders may have been labelled on the side.
    if not files or not tables or (may_be_classes and 2 * len(tables) < len(files)):
        return None

    rows: list[Row] = []
    notes: list[str] = []
    unused, given_split = [], False
    for path in tables:
        name, own_notes = as_text(str(path.relative_to(root))), []
        with naming(path):
            listing = read_listing(
                path, sheet_of(read_text(path), mapped), mapped, audio, own_notes
            )
        if listing.why_events or namesakes[path] or task == "events":
            rows += [row._replace(file=name) for row in listing.rows]
            notes += [note for note in own_notes if note.startswith("Columns")]
            given_split |= listing.given_split
        else:
            unused.append(name)
    if not rows:
        return None
    read = set(tables)
    unused += [as_text(path.name) for path, own in namesakes.items() if own and path not in read]
    notes = [*dict.fromkeys(notes), *([] if task else [events_note("it has annotation files")])]
    with naming(root):
        clips = as_recordings(rows, meanings_of(rows, notes), str(root), notes)
        if len({clip.fold is None for clip in clips}) > 1:
            raise DataError("only some of its tables give folds. Give each with its own --data")
    annotated = {clip.path for clip in clips}
    if bare := [as_text(file) for file in files if str(root / file) not in annotated]:
        notes.append(
            f"{len(bare):,} recordings have no annotations and are left out: {some(bare, 5)}. If "
            "one has none of the classes, give it an empty .txt file, or name it with --background."
        )
    if unused:
        notes.append(f"These are not lists of events, and are not used: {some(unused, 5)}.")
    if clips[0].fold is None:
        clips = _with_split(clips, notes)
        given_split = clips[0].fold is not None
    return Dataset(Origin(as_text(root.name), notes=notes, given_split=given_split), clips)
