"""Errors that the user can fix. The command prints their message and exits with status 2."""

import difflib
from collections.abc import Iterable


class LscnetError(Exception):
    """A mistake in settings, data or files, described for the person who can fix it."""


class ConfigError(LscnetError):
    """A setting is unknown, of the wrong type or out of range."""


class DataError(LscnetError):
    """A data set cannot be used as it is."""


class AudioError(DataError):
    """One recording cannot be used. The message gives the cause without the file's name."""


class DownloadError(DataError):
    """A file could not be fetched. The message gives the cause without the address."""


class StoreError(LscnetError):
    """A shard folder, work folder or bundle is missing, damaged or belongs to something else."""


class DamagedError(StoreError):
    """A file does not hold what was written to it."""


class Interrupted(KeyboardInterrupt):
    """The job was told to stop. What it had done is saved."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


def nearest_hint(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a mistyped word."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0)
    return f"Did you mean {nearest[0]}?" if nearest else ""
