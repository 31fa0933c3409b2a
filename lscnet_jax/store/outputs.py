"""Recognising our own output files, since a command may replace those and no others."""

import json
import re
import zipfile
from collections.abc import Callable
from typing import IO

import numpy as np
from etils import epath

from lscnet_jax.errors import StoreError

Recogniser = Callable[[IO[bytes]], bool]
PICTURE_MARK = "Drawn by lscnet-jax"
"""In the metadata of each picture."""
_HEAD_BYTES = 2048


def refuse_foreign(path: epath.Path, is_ours: Recogniser) -> None:
    """Raise unless `path` is free, empty, or a file of ours of the same kind."""
    if not path.exists():
        return
    if not path.is_dir():
        with path.open("rb") as file:
            try:
                if not path.stat().length or is_ours(file):
                    return
            except ValueError, EOFError, zipfile.BadZipFile:
                pass
    raise StoreError(
        f"{path} exists, and is not as this command writes it. Remove it, or choose another --out."
    )


def is_embeddings(file: IO[bytes]) -> bool:
    with zipfile.ZipFile(file) as archive:
        if archive.namelist() != ["paths.npy", "embeddings.npy"]:
            return False
        paths, vectors = (np.lib.format.read_array(archive.open(n)) for n in archive.namelist())
    return paths.dtype.kind == "U" and vectors.dtype == np.float32 and vectors.ndim == 2


def is_picture(file: IO[bytes]) -> bool:
    """The mark is at the start, except in a PDF. A document that embeds our picture is not ours."""
    head = file.read(_HEAD_BYTES)
    is_matplotlib_pdf = head.startswith(b"%PDF") and b"%\xac\xdc \xab\xba" in head[:20]
    return PICTURE_MARK.encode() in (head + file.read() if is_matplotlib_pdf else head)


def is_prediction_table(file: IO[bytes]) -> bool:
    return bool(re.match(rb'path,label,error(\r\n|,"?p\()', file.read(_HEAD_BYTES)))


def is_prediction_list(file: IO[bytes]) -> bool:
    items = json.load(file)
    return isinstance(items, list) and all(
        isinstance(item, dict) and "path" in item and item.keys() & {"probabilities", "error"}
        for item in items
    )


def is_event_table(file: IO[bytes]) -> bool:
    return file.readline(_HEAD_BYTES) == b"start_s,end_s,label,probability\r\n"


def is_label_track(file: IO[bytes]) -> bool:
    """Audacity saves six decimals, so a track that somebody corrected there is not ours."""
    return all(re.fullmatch(rb"(\d+\.\d{3}\t){2}.*\n", line) for line in file)


def is_timeline_picture(file: IO[bytes]) -> bool:
    """Its name holds a hash, so it is enough that no other program has saved it since."""
    return b"Software\0Matplotlib" in file.read(_HEAD_BYTES)
