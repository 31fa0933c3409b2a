"""Finding the audio among a folder's files."""

import os
import re
import unicodedata
from pathlib import Path

_SUFFIXES = (
    *(".wav", ".wave", ".w64", ".rf64", ".bwf", ".flac", ".aif", ".aiff", ".aifc", ".au", ".caf"),
    *(".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".mp4", ".webm", ".3gp", ".amr", ".wma"),
    *(".m4b", ".mka", ".mp2", ".ac3", ".wv", ".3g2", ".asf", ".wmv", ".flv", ".ogv", ".mxf", ".dv"),
    *(".mov", ".m4v", ".avi", ".mkv", ".mpg", ".mpeg", ".vob", ".mts", ".m2ts"),
)
# A .ts file is known only by its content, since TypeScript has the same extension.
_SIGNATURES = (
    rb"(?:RIF[FX]|RF64|BW64)....(?:WAVE|AVI )|riff\.\x91|FORM....AIF|caff\0\x01|\.snd\0",
    rb"fLaC|OggS|ID3[\2-\4]|#!AMR|FLV\x01",
    rb"....ftyp(?:M4[ABV]|mp4|iso|qt  |3g|XAVC)",  # Photographs share this container.
    rb"\x1a\x45\xdf\xa3",  # Matroska and WebM.
    rb"\x30\x26\xb2\x75",  # Windows Media.
    rb"\0\0\x01\xba",  # MPEG program streams.
    rb"(?=.*\0)(?:(?:G.{187}){4}|(?:....G.{187}){4})",  # MPEG transport streams.
)
SIGNATURE = re.compile(b"|".join(_SIGNATURES), re.DOTALL)
_SIGNATURE_BYTES = 4 * 192


def is_audio(path: str) -> bool:
    if path.lower().endswith(_SUFFIXES):
        return True
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return bool(SIGNATURE.match(file.read(_SIGNATURE_BYTES)))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def find_audio(folder: Path) -> list[str]:
    """Audio and video below `folder`, known by extension or by content, as sorted relative paths.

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
            elif is_audio(entry.path):
                found.append(prefix + entry.name)

    visit(str(folder), "", frozenset())
    return sorted(found)


def expand(path: str | os.PathLike[str]) -> list[str]:
    """The audio files below a folder. Anything else, or a folder with none, stands for itself."""
    path = os.path.expanduser(path)  # noqa: PTH111
    found = find_audio(Path(path)) if Path(path).is_dir() else []
    return [str(Path(path, file)) for file in found] or [path]


def tidy(name: str) -> str:
    """A name with single spaces, and accents composed alike on every operating system."""
    return " ".join(unicodedata.normalize("NFC", name).split())
