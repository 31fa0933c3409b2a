"""Downloading an official release once, checked, into the cache."""

import hashlib
import shutil
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from lscnet_jax.datasets.official import find_table, read_release
from lscnet_jax.errors import DataError, DownloadError
from lscnet_jax.system.progress import log

_DAMAGED_ARCHIVE = (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)


@dataclass(frozen=True)
class Release:
    name: str
    url: str
    table_md5: str
    archive_md5: str | None = None
    """None where the host builds the archive on demand, so that its hash varies."""


ESC50_RELEASE = Release(
    "ESC-50",
    "https://github.com/karolpiczak/ESC-50/archive/33c8ce9eb2cf0b1c2f8bcf322eb349b6be34dbb6.zip",
    "54a0d0055a10bb7df84ad340a148722e",
)
URBANSOUND8K_RELEASE = Release(
    "UrbanSound8K",
    "https://zenodo.org/records/1203745/files/UrbanSound8K.tar.gz",
    "5015c37ce7d54c0bb8cd40a0b5ee2074",
    "9aa69802bbf37fb986f71ec1483a196e",
)


def fetch(release: Release, folder: Path) -> Path:
    """The release's table below `folder`. The release is downloaded unless it is there."""
    target = folder / release.name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"{release.name}.lock"):
        if not target.is_dir() or not any(target.iterdir()):
            _download(release, target)
    if not (table := find_table(target)):
        raise DataError(f"{target} does not hold {release.name}. Move it away to download afresh.")
    return table


def _download(release: Release, target: Path) -> None:
    from lscnet_jax.system.fetching import fetch_file

    name = release.url.rpartition("/")[2]
    log.info("Downloading %s to %s", release.name, target)
    try:
        checksum = release.archive_md5 and f"md5:{release.archive_md5}"
        archive = fetch_file(release.url, target.parent / name, checksum)
    except DownloadError as cause:
        raise DataError(
            f"Could not download {release.name} ({cause}). Try again, which resumes. Or fetch "
            f"{release.url} yourself and unpack it into {target}, or give --data the folder that "
            "you unpacked."
        ) from None

    unpacked = target.with_name(f"{target.name}.partial")
    shutil.rmtree(unpacked, ignore_errors=True)
    try:
        if name.endswith(".zip"):
            shutil.unpack_archive(archive, unpacked)
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(unpacked, filter="data")
        table = find_table(unpacked)
        if not table or hashlib.md5(table.read_bytes()).hexdigest() != release.table_md5:
            raise DataError("its table of clips is not the official one")
        if len(read_release(table).clips) < len(table.read_text().splitlines()) - 1:
            raise DataError("some of its clips are missing")
    except (DataError, *_DAMAGED_ARCHIVE) as error:
        archive.unlink()
        shutil.rmtree(unpacked, ignore_errors=True)
        raise DataError(f"The download of {release.url} is damaged: {error}. Try again.") from None
    unpacked.replace(target)
    archive.unlink()
