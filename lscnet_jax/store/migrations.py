"""Bringing a document that an earlier release wrote up to today's format.

A setting that a document lacks needs no step here: see `config.ADDED_SETTINGS`.
"""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]
VERSION = 2
"""Of every format. Raise it in the first change to any of them after a release."""


def _name_first_extractor(content: Content) -> Content:
    return content | {"extractor": 1}


def _run_from_1(content: Content) -> Content:
    return _name_first_extractor(content) | {"begun_at_version": 1}


# By kind of document, and the version that the step starts from.
_STEPS: dict[tuple[str, int], Callable[[Content], Content]] = {
    ("bundle", 1): _name_first_extractor,
    ("run", 1): _run_from_1,
}


def upgraded(kind: str, version: int, content: Content) -> Content:
    for earlier in range(version, VERSION):
        if step := _STEPS.get((kind, earlier)):
            content = step(content)
    return content
