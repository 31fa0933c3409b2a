"""Putting newly built shards in the place of a folder's old ones, which open at every moment.

The manifest alone says which files are the data set, and is replaced in one step. It first points
at the staged files. These then get their TFDS names as well, and the manifest moves on to those.
"""

import dataclasses
import os
import shutil

from etils import epath

from lscnet_jax.store.shards import MANIFEST, PARTS, SHARD_PATTERN, STAGED, Shards
from lscnet_jax.system.files import is_remote, whole_file


def _remove_tree(folder: epath.Path) -> None:
    if folder.exists():
        folder.rmtree()


def _duplicate(source: epath.Path, target: epath.Path) -> None:
    target.unlink(missing_ok=True)
    if is_remote(source):
        source.copy(target)
        return
    try:
        os.link(source, target)
    except OSError:  # Not every file system has hard links.
        with source.open("rb") as original, whole_file(target, sync=False) as copy:
            shutil.copyfileobj(original, copy)


def is_staged(shards: Shards) -> bool:
    return shards.shards[0].name.startswith(STAGED)


def clear_stage(folder: epath.Path) -> None:
    _remove_tree(folder / STAGED)


def clear_leftovers(folder: epath.Path) -> None:
    """Remove what building leaves behind. The manifest must not point at staged files."""
    clear_stage(folder)
    _remove_tree(folder / PARTS)


def settled(staged: Shards) -> Shards:
    """The shards as they are once `finish_swap` is done."""
    shards = [shard._replace(name=shard.name.removeprefix(f"{STAGED}/")) for shard in staged.shards]
    return dataclasses.replace(staged, shards=shards)


def finish_swap(staged: Shards) -> None:
    """Give staged files their names. After a kill at any point, this can be done again."""
    folder = staged.folder
    # Without old shards nothing is at stake, and no manifest points at the staged files.
    place = _duplicate if (folder / MANIFEST).exists() else _move
    for path in list(folder.glob(SHARD_PATTERN)):
        path.unlink()
    for path in list((folder / STAGED).glob("[!.]*")):
        place(path, folder / path.name)
    settled(staged).write_manifest()
    clear_leftovers(folder)


def _move(source: epath.Path, target: epath.Path) -> None:
    source.replace(target)


def swap_in(staged: Shards) -> None:
    """Make finished files below `STAGED` the folder's data set."""
    staged.write_tfds_metadata(staged.folder / STAGED)
    if (staged.folder / MANIFEST).exists():
        staged.write_manifest()
    finish_swap(staged)
