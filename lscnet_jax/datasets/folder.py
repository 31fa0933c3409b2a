"""A folder a class: `class/file`, or `class/group/file`."""

from pathlib import Path

from lscnet_jax.datasets.clips import Clip, Dataset, Origin
from lscnet_jax.datasets.files import tidy
from lscnet_jax.errors import DataError
from lscnet_jax.progress import some

_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}


def read_folder(root: Path, files: list[str]) -> Dataset:
    """`files` are the audio files below `root`, as `find_audio` gives them."""
    if loose := [file for file in files if "/" not in file]:
        raise DataError(
            f"In {root}, these files are in no class's folder: {some(loose)}. Put each class in a "
            "folder of its own, or give --data a CSV file with the columns path and label."
        )
    clips = []
    for file in files:
        label, *below = file.split("/")
        group = tidy(below[0]) if len(below) > 1 else None
        clips.append(Clip(file, f"{root}/{file}", tidy(label), group=group))
    labels = sorted({clip.label for clip in clips})
    if (
        labels
        and {label.lower() for label in labels} <= _SPLIT_NAMES
        and any(c.group for c in clips)
    ):
        raise DataError(
            f"The folders in {root} ({some(labels)}) look like splits, not classes. Train on one "
            f"of them, and score another with `lscnet evaluate --data`."
        )
    return Dataset(Origin(root.name), clips)
