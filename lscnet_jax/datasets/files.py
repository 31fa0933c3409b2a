"""Finding the audio among a folder's files."""

import os
import re
import unicodedata
from pathlib import Path

_SUFFIXES = (
    *(".wav", ".wave", ".w64", ".rf64", ".bwf", ".flac", ".aif", ".aiff", ".aifc", ".au", ".caf"),
    *(".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".mp4", ".webm", ".3gp", ".amr", ".wma"),
)
_SIGNATURE = re.compile(rb"RIFF....WAVE|FORM....AIF|fLaC|OggS|ID3[\2-\4]|....ftypM4A", re.DOTALL)


def _is_audio(path: str) -> bool:
    if path.lower().endswith(_SUFFIXES):
        return True
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return bool(_SIGNATURE.match(file.read(12)))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def find_audio(folder: Path) -> list[str]:
    """Audio files below `folder`, known by extension or else by content, as sorted relative paths.

    Hidden files are left out. Links are followed, except those that lead back to a parent.
    """
    found = []

    def visit(path: str, prefix: str, parents: frozenset[str]) -> None:
        real = os.path.realpath(path)
        if real in parents:
            return
        for entry in list(os.scandir(path)):
            if _is_hidden(entry.name):
                continue
            if entry.is_dir():
                visit(entry.path, f"{prefix}{entry.name}/", parents | {real})
            elif _is_audio(entry.path):
                found.append(prefix + entry.name)

    visit(str(folder), "", frozenset())
    return sorted(found)


def tidy(name: str) -> str:
    """A name with single spaces, and accents composed alike on every operating system."""
    return " ".join(unicodedata.normalize("NFC", name).split())
