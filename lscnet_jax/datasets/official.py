"""ESC-50, ESC-10 and UrbanSound8K, with their official folds."""

import csv
import dataclasses
import re
from pathlib import Path

from lscnet_jax.audio.finding import find_audio
from lscnet_jax.datasets.clips import Clip, Dataset, Origin
from lscnet_jax.errors import DataError


def _folds(*clips: int) -> dict[str, int]:
    return {str(fold): count for fold, count in enumerate(clips, 1)}


ESC50 = Origin("ESC-50", "CC BY-NC 3.0", "K. J. Piczak", official_clips=_folds(*[400] * 5))
ESC10 = Origin("ESC-10", "CC BY 3.0", "K. J. Piczak", official_clips=_folds(*[80] * 5))
URBANSOUND8K = Origin(
    "UrbanSound8K",
    "CC BY-NC 3.0",
    "J. Salamon, C. Jacoby and J. P. Bello",
    official_clips=_folds(873, 888, 925, 990, 936, 823, 838, 806, 816, 837),
)

# ESC-10's first release named its classes differently from ESC-50's table.
_ESC10_FOLDERS = {
    "001 - Dog bark": "dog",
    "002 - Rain": "rain",
    "003 - Sea waves": "sea_waves",
    "004 - Baby cry": "crying_baby",
    "005 - Clock tick": "clock_tick",
    "006 - Person sneeze": "sneezing",
    "007 - Helicopter": "helicopter",
    "008 - Chainsaw": "chainsaw",
    "009 - Rooster": "rooster",
    "010 - Fire crackling": "crackling_fire",
}
_ESC_NAME = re.compile(r"(?:^|/)(?P<fold>[1-5])-(?P<source>\d{3,6})-[A-Z](-\d\d?)?\.\w+$")
TABLE_NAMES = ("esc50.csv", "UrbanSound8K.csv")


def esc_source(file: str) -> str | None:
    """The recording behind a file named as in ESC-50, which finds a leak in a re-encoded copy."""
    match = _ESC_NAME.search(file)
    return match and f"freesound:{match['source']}"


def _clip(root: Path, file: str, label: str, fold: str) -> Clip:
    # Both sets were cut from Freesound. UrbanSound8K's file names begin with the recording's id.
    source = esc_source(file) or f"freesound:{Path(file).name.partition('-')[0]}"
    return Clip(file, f"{root}/{file}", (label,), fold, source=source)


def find_table(root: Path) -> Path | None:
    """The table of an official release unpacked at `root`, or in its only subfolder."""
    folders = [path for path in root.iterdir() if path.is_dir() and not path.name.startswith(".")]
    for top in [root, *(folders if len(folders) == 1 else [])]:
        for table in (top / sub / name for sub in ("meta", "metadata", "") for name in TABLE_NAMES):
            if table.is_file():
                return table
    return None


def read_release(table: Path, *, only_esc10: bool = False) -> Dataset:
    """The clips of an official table that are present, in any audio format."""
    root = table.parent.parent if table.parent.name in ("meta", "metadata") else table.parent
    with table.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, restval="")
        rows = list(reader)
    is_esc = table.name == "esc50.csv"
    name, label = ("filename", "category") if is_esc else ("slice_file_name", "class")
    if absent := sorted({name, label, "fold"} - set(reader.fieldnames or ())):
        raise DataError(f"{table} is not the official table: it has no column {absent[0]!r}.")

    def stem(file: str) -> str:
        return file.rpartition("/")[2].rpartition(".")[0]

    files = {stem(file): file for file in find_audio(root)}
    origin = ESC50 if is_esc else URBANSOUND8K
    beyond_esc10 = any(row.get("esc10") != "True" and stem(row[name]) in files for row in rows)
    if is_esc and (only_esc10 or not beyond_esc10):
        origin, rows = ESC10, [row for row in rows if row.get("esc10") == "True"]
    present = [row for row in rows if stem(row[name]) in files]
    if not present:
        raise DataError(f"None of the clips that {table} lists is below {root}.")
    clips = [_clip(root, files[stem(row[name])], row[label], row["fold"]) for row in present]
    folds = {clip.fold for clip in clips}
    missing = [row[name] for row in rows if row["fold"] in folds and stem(row[name]) not in files]
    return Dataset(dataclasses.replace(origin, missing_files=missing), clips)


def read_first_esc_release(root: Path, files: list[str]) -> Dataset | None:
    """The older layout, `001 - Dog bark/1-100032-A.ogg`. None if `files` are anything else."""
    clips = []
    for file in files:
        folder, match = file.partition("/")[0], _ESC_NAME.search(file)
        if not match or not re.fullmatch(r"\d{3} - .+", folder):
            return None
        label = _ESC10_FOLDERS.get(folder, folder[6:].lower().replace(" ", "_"))
        clips.append(_clip(root, file, label, match["fold"]))
    is_esc10 = all(file.partition("/")[0] in _ESC10_FOLDERS for file in files)
    return Dataset(ESC10 if is_esc10 else ESC50, clips) if clips else None
