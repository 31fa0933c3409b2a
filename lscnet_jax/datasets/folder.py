"""A folder a class: `class/file` or `class/group/file`, perhaps divided into splits or folds."""

import re
from collections.abc import Sequence
from pathlib import Path

from lscnet_jax.audio.finding import tidy
from lscnet_jax.datasets.clips import Clip, Dataset, Origin
from lscnet_jax.datasets.labels import as_text, read_labels
from lscnet_jax.datasets.splits import settle_splits, split_named
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

_FOLD = re.compile(r"fold[ _-]?0*(\d+)", re.IGNORECASE)
Folders = list[str]
"""The folders that lead from the root to a file."""


def _split_depth(files: Sequence[str], folders: Sequence[Folders]) -> int | None:
    """0 for `train/class/file`, 1 for `class/train/file`, and None if there is no split."""
    for depth in (0, 1):
        names = [own[depth] if len(own) > depth else "" for own in folders]
        splits = {name: split_named(name) for name in set(names)}
        found = set(splits.values()) - {None}
        with_classes = {splits[n] for n, own in zip(names, folders, strict=True) if len(own) > 1}
        # "train" alone may be a vehicle, and a class or a group like any other.
        is_split = len(found) > 1 and (depth == 0 or "train" in found) and with_classes & found
        if not is_split and not (depth == 0 and all(splits.values())):
            continue
        rows = zip(files, names, folders, strict=True)
        if outside := [file for file, name, own in rows if not splits[name] or len(own) < 2]:
            raise DataError(
                f"the folders {some(sorted(name for name in splits if splits[name]))} look like "
                f"splits, but these files lack a split or a class: {some(outside)}. Lay all out "
                "as train/CLASS/FILE and test/CLASS/FILE"
            )
        return depth
    return None


def _read(root: Path, files: list[str]) -> Dataset:
    if loose := [file for file in files if "/" not in file]:
        raise DataError(
            f"these files are in no class's folder: {some(loose)}. Put each class in a folder of "
            "its own, put an annotation file beside each recording, or give --data a CSV file "
            "with the columns path and label"
        )
    if not files:
        raise DataError("it holds no audio")
    folders = [file.split("/")[:-1] for file in files]
    notes: list[str] = []
    splits = folds = None
    if (depth := _split_depth(files, folders)) is not None:
        names = [own.pop(depth) for own in folders]
        named = {name: split_named(name) or "" for name in set(names)}
        folds = splits = settle_splits([named[name] for name in names], notes)
    elif all(len(own) > 1 and _FOLD.fullmatch(own[0]) for own in folders):
        folds = [_FOLD.sub(r"\1", own.pop(0)) for own in folders]
        notes.append("The top folders are read as folds, and those within them as classes.")
    meanings = read_labels([own[0] for own in folders], notes)
    labels = [meanings[own[0]] for own in folders]
    groups = [as_text(tidy(own[1])) if len(own) > 1 else None for own in folders]
    rows = zip(files, labels, folds or [None] * len(files), groups, strict=True)
    clips = [
        Clip(as_text(file), f"{root}/{file}", meaning.labels, fold, group, absent=meaning.absent)
        for file, meaning, fold, group in rows
    ]
    return Dataset(Origin(as_text(root.name), notes=notes, given_split=bool(splits)), clips)


def read_folder(root: Path, files: list[str]) -> Dataset:
    """`files` are the audio files below `root`, as `find_audio` gives them."""
    try:
        return _read(root, files)
    except DataError as error:
        raise DataError(as_text(f"{root}: {str(error).rstrip('.')}.")) from None
