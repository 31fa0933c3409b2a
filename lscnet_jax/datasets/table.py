"""A CSV file with a row a clip, read as spreadsheets really save it."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lscnet_jax.datasets.clips import Clip, Dataset, Origin
from lscnet_jax.datasets.columns import Roles, assign_roles
from lscnet_jax.datasets.headings import header_of
from lscnet_jax.datasets.ignored import refuse_telling_columns
from lscnet_jax.datasets.labels import ONE_LABEL_ONLY, as_text, single_labels, spellings
from lscnet_jax.datasets.locating import locate
from lscnet_jax.datasets.sheet import Column, Sheet, read_sheet
from lscnet_jax.datasets.splits import settle_splits, splits_in
from lscnet_jax.datasets.times import Span, read_spans
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

MAX_TABLE_BYTES = 2**29
_LIST_HEADING = re.compile(r"(labels|tags|classes|categories|events|annotations)$")


def _names(column: Column | None, sheet: Sheet) -> list[str]:
    if column is None:
        return [""] * len(sheet.lines)
    usual = spellings(column.cells)
    return [usual[cell] for cell in column.cells]


def _folds(roles: Roles, sheet: Sheet) -> list[str]:
    names = _names(roles.used.get("fold"), sheet)
    plain = {name: re.sub(r"^0*(\d+?)([.,]0+)?$", r"\1", name) for name in set(names)}
    return [plain[name] for name in names]


def _clip_id(folder: str, path: str, span: Span) -> str:
    name = as_text(path.removeprefix(folder + os.sep))
    start_s, end_s = span
    if start_s or end_s is not None:
        name += f"@{start_s:.10g}-{'' if end_s is None else format(end_s, '.10g')}"
    return name


def _without_repeats(clips: Sequence[Clip], lines: Sequence[int], notes: list[str]) -> list[Clip]:
    first: dict[str, tuple[int, Clip]] = {}
    for line, clip in zip(lines, clips, strict=True):
        first_line, earlier = first.setdefault(clip.id, (line, clip))
        if earlier.label != clip.label:
            raise DataError(
                f"line {line} gives {clip.id} a second label, {clip.label!r}, after "
                f"{earlier.label!r} on line {first_line}. {ONE_LABEL_ONLY}, not several labels: "
                "choose one, or give each its own start and end"
            )
        if earlier is not clip and earlier != clip:
            raise DataError(
                f"line {line} gives {clip.id} another fold, split or group than line {first_line}"
            )
    if len(first) < len(clips):
        notes.append(f"{len(clips) - len(first)} repeated rows are counted once.")
    return [clip for _, clip in first.values()]


def _note_overlaps(clips: Sequence[Clip], notes: list[str]) -> None:
    overlapping, reach = [], {}
    for clip in sorted(clips, key=lambda clip: clip.start_s):
        end_s, label = reach.get(clip.path, (0.0, ""))
        if clip.start_s < end_s and clip.label != label:
            overlapping.append(clip.id)
        reach[clip.path] = max((end_s, label), (clip.end_s or math.inf, clip.label))
    if overlapping:
        notes.append(
            "These segments overlap one of another class, and each is learned and scored under "
            f"its own label alone: {some(overlapping, 3)}."
        )


def _read(path: Path, mapped: Mapping[str, str]) -> Dataset:
    text = path.read_text(encoding="utf-8-sig")
    sheet = read_sheet(text, header_of(text, mapped))
    if not sheet.lines:
        raise DataError("it holds no audio, only a header")
    roles = assign_roles(sheet, mapped)
    used, notes = roles.used, [roles.describe(sheet)]
    # Before the empty cells, which a table of several labels has for clips with none.
    lists_expected = bool(_LIST_HEADING.search(used["label"].key))
    labels = single_labels(used["label"].cells, notes, lists_expected=lists_expected)
    for role in ("path", "label", "fold"):
        if role in used and "" in used[role].cells:
            raise DataError(f"line {sheet.lines[used[role].cells.index('')]} has no {role}")

    spans = read_spans(sheet, used.get("start"), used.get("end"), used.get("duration"))
    paths = locate(path.parent, used["path"].cells, sheet.lines, notes)
    folder = str(path.parent)
    ids = [_clip_id(folder, file, span) for file, span in zip(paths, spans, strict=True)]
    refuse_telling_columns(roles, ids, labels)

    splits = (
        settle_splits(splits_in(used["split"], sheet.lines), notes) if "split" in used else None
    )
    folds, groups = splits or _folds(roles, sheet), _names(used.get("group"), sheet)
    rows = zip(ids, paths, labels, folds, groups, spans, strict=True)
    clips = [
        Clip(name, file, label, fold or None, group or None, None, *span)
        for name, file, label, fold, group, span in rows
    ]
    clips = _without_repeats(clips, sheet.lines, notes)
    _note_overlaps(clips, notes)
    return Dataset(Origin(as_text(path.stem), notes=notes, given_split=bool(splits)), clips)


def read_table(path: Path, columns: Mapping[str, str] | None = None) -> Dataset:
    """Read `path`, `label`, and optionally `fold` or `split`, `group`, `start` and `end`.

    `columns` gives the heading of a role, where the usual headings do not find it.
    """
    name = as_text(str(path))
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError(f"{name} is larger than the limit for a CSV file, 512 MB.")
    try:
        return _read(path, columns or {})
    except UnicodeDecodeError:
        raise DataError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except DataError as error:
        raise DataError(f"{name}: {str(error).rstrip('.')}.") from None
