"""Fetching one file over HTTP: checked, retried, and resumed where it was cut."""

import hashlib
import importlib.metadata
import re
import time
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3
from filelock import FileLock

from lscnet_jax.errors import DownloadError
from lscnet_jax.system.progress import log, progress

PAUSES_S = (0.5, 1, 2, 4, 8)
"""Between attempts that get no further."""
_LONGEST_PAUSE_S = 120
_TIMEOUT_S = 30
_BLOCK_BYTES = 2**16
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)


class _SetbackError(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, cause: str, pause_s: float = 0) -> None:
        super().__init__(cause)
        self.pause_s = pause_s


class _Partial:
    """The bytes so far, and the server's tag for the version of the file that they are from."""

    def __init__(self, target: Path) -> None:
        self.path = target.with_name(f"{target.name}.partial")
        self.tag_path = target.with_name(f"{target.name}.partial.tag")

    @property
    def size_bytes(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    @property
    def tag(self) -> str:
        return self.tag_path.read_text() if self.tag_path.exists() else ""

    def begin(self, response: requests.Response) -> None:
        self.discard()
        etag = response.headers.get("ETag", "")  # A weak one, W/"...", does not vouch for bytes.
        modified = response.headers.get("Last-Modified", "")
        self.tag_path.write_text(etag if etag.startswith('"') else modified)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self.tag_path.unlink(missing_ok=True)


def _user_agent() -> str:
    """Some archives turn away the default agent of `requests`."""
    try:
        return f"lscnet-jax/{importlib.metadata.version('lscnet-jax')}"
    except importlib.metadata.PackageNotFoundError:
        return "lscnet-jax"


def _check_status(response: requests.Response) -> None:
    status = f"HTTP {response.status_code} {response.reason}".strip()
    if response.status_code in _PASSING_STATUSES:
        asked = response.headers.get("Retry-After", "")
        raise _SetbackError(status, min(int(asked), _LONGEST_PAUSE_S) if asked.isdecimal() else 0)
    if response.status_code not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        raise DownloadError(status)


def _append(response: requests.Response, partial: _Partial, total_bytes: int | None) -> None:
    with (
        progress("download", total_bytes, "B", partial.size_bytes) as bar,
        partial.path.open("ab") as file,
    ):
        bar.unit_scale = True
        # Not decoded: a server may call a .tar.gz file's own compression an encoding.
        for block in response.raw.stream(_BLOCK_BYTES, decode_content=False):
            bar.update(file.write(block))
    if total_bytes and partial.size_bytes < total_bytes:
        raise _SetbackError("the server sent only a part")


def _attempt(url: str, partial: _Partial) -> None:
    headers = {"User-Agent": _user_agent(), "Accept-Encoding": "identity"}
    if start := partial.size_bytes:
        headers |= {"Range": f"bytes={start}-"} | ({"If-Range": partial.tag} if partial.tag else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_S) as response:
        sent = response.headers.get("Content-Range", "")
        if start and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            if sent == f"bytes */{start}":
                return
            partial.discard()
            raise _SetbackError("the file has changed")
        _check_status(response)
        if response.status_code == HTTPStatus.OK:  # The whole file, whatever we asked for.
            partial.begin(response)
            total = response.headers.get("Content-Length", "")
        elif span := re.fullmatch(rf"bytes {start}-\d+/(.+)", sent):
            total = span[1]
        else:
            partial.discard()
            raise _SetbackError("the server sent another part than was asked for")
        _append(response, partial, int(total) if total.isdecimal() else None)


def _attempt_until_whole(url: str, partial: _Partial) -> None:
    pauses_s, most_bytes = iter(PAUSES_S), partial.size_bytes
    while True:
        try:
            return _attempt(url, partial)
        except _SetbackError as error:
            setback = error
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            setback = _SetbackError(f"the connection failed: {type(error).__name__}")
        if partial.size_bytes > most_bytes:
            pauses_s, most_bytes = iter(PAUSES_S), partial.size_bytes
        if (pause_s := next(pauses_s, None)) is None:
            raise DownloadError(str(setback))
        log.info("Trying %s again (%s).", url, setback)
        time.sleep(max(pause_s, setback.pause_s))


def _matches(path: Path, checksum: str | None) -> bool:
    if checksum is None:
        return True
    algorithm, _, expected = checksum.partition(":")
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected.lower()


def fetch_file(url: str, target: Path, checksum: str | None) -> Path:
    """Download `url` to `target`, unless it is there. A later call resumes one that failed.

    `checksum` is as in `sha256:HEX`. Without one, the caller must check the content.
    A `DownloadError` gives the cause alone.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = _Partial(target)
    with FileLock(target.with_name(f"{target.name}.lock")):
        if target.exists() and _matches(target, checksum):
            return target
        is_resumed = partial.size_bytes > 0
        _attempt_until_whole(url, partial)
        is_sound = _matches(partial.path, checksum)
        if is_resumed and not is_sound:  # What an earlier call left may be at fault.
            partial.discard()
            _attempt_until_whole(url, partial)
            is_sound = _matches(partial.path, checksum)
        if is_sound:
            partial.path.replace(target)
        partial.discard()
    if not is_sound:
        raise DownloadError("its checksum is wrong")
    return target
