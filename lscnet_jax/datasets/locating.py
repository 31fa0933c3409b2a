"""Finding the files that a table means, though its paths were written on another computer."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lscnet_jax.audio.finding import find_audio, tidy
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

Parts = tuple[str, ...]
_ANNOTATION_ENDING = re.compile(
    r"\.|[ _-](?=label|annot|ann\b|event|selection|table|raven|audacity|timeline|ref|truth)"
)


def _parts(path: str) -> Parts:
    return tuple(part for part in tidy(path).casefold().split("/") if part != ".")


@dataclass(frozen=True, slots=True)
class _Match:
    """A file below the table's folder whose path ends as a missing one's does."""

    written: str
    file: str
    dropped: Parts
    """The leading folders of the written path that the file's path lacks."""
    is_deeper: bool
    """Whether the file's path has leading folders that the written one lacks."""


def _matches(folder: Path, missing: dict[str, int]) -> Iterator[_Match]:
    by_ending, by_whole = defaultdict(list), defaultdict(list)
    for file in find_audio(folder):
        parts = _parts(file)
        by_whole[parts].append(file)
        for first in range(len(parts)):
            by_ending[parts[first:]].append(file)
    for written, line in missing.items():
        parts = _parts(written)
        for first in range(len(parts)):
            if files := (by_whole if first else by_ending).get(parts[first:]):
                if len(files) > 1:
                    raise DataError(f"line {line}: {written!r} could be any of {some(files)}")
                yield _Match(written, files[0], parts[:first], files[0].count("/") >= len(parts))
                break


def _strays(folder: Path, matches: list[_Match], present: list[str]) -> Iterator[_Match]:
    """The matches that are probably another recording of the same name.

    A table that has moved has moved as a whole, so a row is in doubt if it must be changed in a way
    that the other rows need not.
    """
    dropped = Counter(match.dropped for match in matches) + Counter({(): len(present)})
    most_rows = max(dropped.values(), default=0)
    claims = Counter(file for file, _ in {(m.file, m.dropped) for m in matches if m.dropped})
    stayed = Counter(written.rpartition("/")[0] for written in present)
    sank = Counter(match.written.rpartition("/")[0] for match in matches if match.is_deeper)
    for match in matches:
        if match.is_deeper:
            # Bare names are promised a search, unless nearly all of them lie beside the table.
            parent = match.written.rpartition("/")[0]
            if stayed[parent] > (0 if parent else 3 * sank[parent]):
                yield match
        elif match.dropped and match.dropped[-1:] != _parts(folder.name):
            shorter = [n for n in range(len(match.dropped)) if match.dropped[:n] in dropped]
            if re.match(r"[/~]|[A-Za-z]:/", match.written) and "/" in match.file:
                # Rows added on another computer: a folder's name agrees too.
                in_doubt = any(shorter)
            else:
                is_alone = dropped[match.dropped] == 1 and most_rows > dropped.total() / 2 > 1
                in_doubt = bool(shorter) or is_alone or claims[match.file] > 1
            if in_doubt:
                yield match


class Namesakes:
    """The recordings below a folder, found by the names of their annotation files."""

    def __init__(self, folder: Path, files: list[str] | None = None) -> None:
        self.folder, self._files = folder, files

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for file in find_audio(self.folder) if self._files is None else self._files:
            name = tidy(file.rpartition("/")[2]).casefold()
            for key in {name, name.rpartition(".")[0] or name}:
                by_name[key].append(file)
        return by_name

    def candidates(self, annotations: Path) -> list[str]:
        """The files with the longest name that begins this one: `x.wav` for `x.Table.1.txt`."""
        name = tidy(annotations.name).casefold()
        for ending in reversed(list(_ANNOTATION_ENDING.finditer(name))):
            if files := self._by_name.get(name[: ending.start()]):
                return files
        return []

    def recording_of(self, annotations: Path) -> str:
        """The absolute path of the nearest candidate."""
        own = annotations.parent.relative_to(self.folder).parts

        def nearness(file: str) -> tuple[bool, int]:
            folders = tuple(file.split("/")[:-1])
            return folders == own, len(set(folders) & set(own))

        files = self.candidates(annotations)
        if not files:
            raise DataError(
                f"it names no audio file, and none below {self.folder} is named as it is. Name it "
                "after its recording, as night1.txt for night1.wav"
            )
        best = max(map(nearness, files))
        nearest = [file for file in files if nearness(file) == best]
        if len(nearest) > 1:
            raise DataError(f"its recording could be any of {some(nearest)}")
        return str(self.folder / nearest[0])


def locate(
    folder: Path, cells: Sequence[str], lines: Sequence[int], notes: list[str], beside: Path
) -> list[str]:
    """Each row's absolute path. A file that is nowhere is listed later, with unreadable ones.

    Paths begin at `beside`, the table's own folder. Those that lead nowhere are sought in `folder`.
    """
    written = [cell.replace("\\", "/") for cell in cells]
    first_lines = dict(zip(reversed(written), reversed(lines), strict=True))
    # Strings, since `Path` would take most of the time that a long table needs.
    paths = {
        name: os.path.normpath(os.path.join(beside, os.path.expanduser(name)))  # noqa: PTH111, PTH118
        for name in dict.fromkeys(written)
    }
    missing = {n: first_lines[n] for n, path in paths.items() if not os.path.exists(path)}  # noqa: PTH110
    if matches := list(_matches(folder, missing)) if missing else []:
        present = [name for name in paths if name not in missing]
        if stray := next(_strays(folder, matches, present), None):
            raise DataError(
                f"line {missing[stray.written]}: {stray.written!r} does not exist. {stray.file!r} "
                "has the same name, but the other rows are not found that way, so it may be "
                "another recording. Correct the path, or remove the row"
            )
        paths |= {
            match.written: f"{folder}{os.sep}{os.path.normpath(match.file)}" for match in matches
        }
        notes.append(
            f"{len(matches):,} of the paths were found elsewhere below the table's folder, such as "
            f"{matches[0].written!r} at {matches[0].file!r}."
        )
    return [paths[name] for name in written]
