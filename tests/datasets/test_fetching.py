import hashlib
import http.server
import random
import threading
from pathlib import Path

import pytest

from lscnet_jax.errors import DownloadError
from lscnet_jax.system import fetching
from tests.support import snapshot

CONTENT = random.Random(0).randbytes(2**19)
CHECKSUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
PART = 2**17


class Handler(http.server.BaseHTTPRequestHandler):
    """Follows the server's script: a status, a cut after `PART` bytes, or at its end all."""

    def do_GET(self):
        server = self.server
        server.requests.append(self.headers)
        step = server.script.pop(0) if server.script else "all"
        if isinstance(step, int):
            return self.send_error(step)
        tag, size = f'"{hashlib.md5(server.content).hexdigest()}"', len(server.content)
        is_range = server.has_ranges and self.headers.get("If-Range", tag) == tag
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if is_range else 0
        self.send_response(416 if start >= size else 206 if start else 200)
        if start:
            span = f"{start}-{size - 1}" if start < size else "*"
            self.send_header("Content-Range", f"bytes {span}/{size}")
        self.send_header("Content-Length", str(max(size - start, 0)))
        self.send_header("ETag", tag)
        self.end_headers()
        self.wfile.write(server.content[start : start + PART if step == "cut" else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(fetching, "PAUSES_S", (0, 0))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(script=[], requests=[], content=CONTENT, has_ranges=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(server, checksum=CHECKSUM):
    url = f"http://127.0.0.1:{server.server_port}/file"
    return fetching.fetch_file(url, Path("got/file"), checksum).read_bytes()


@pytest.mark.parametrize("has_ranges", [True, False])
def test_cuts_and_busy_servers_are_outlasted(server, has_ranges):
    server.script, server.has_ranges = [503, "cut", "cut"], has_ranges
    assert fetch(server) == fetch(server) == CONTENT
    last = (2 if has_ranges else 1) * PART
    ranges = [None, None, f"bytes={PART}-", f"bytes={last}-"]
    assert [headers["Range"] for headers in server.requests] == ranges
    assert all(headers["User-Agent"].startswith("lscnet-jax") for headers in server.requests)
    assert not list(Path("got").glob("*partial*"))


@pytest.mark.parametrize("has_changed", [False, True])
def test_a_later_call_resumes_unless_the_file_has_changed(server, has_changed):
    server.script = ["cut", 502, 502]
    with pytest.raises(DownloadError, match="HTTP 502"):
        fetch(server, None)
    server.content = CONTENT[::-1] if has_changed else CONTENT
    assert fetch(server, None) == server.content
    assert server.requests[-1]["Range"] == f"bytes={PART}-"


@pytest.mark.parametrize(
    "left", [CONTENT, CONTENT + b"more", b"wrong"], ids=["whole", "too long", "wrong"]
)
def test_whatever_was_left_behind_the_file_is_right(server, left):
    Path("got").mkdir()
    Path("got/file.partial").write_bytes(left)
    assert fetch(server) == CONTENT


def test_a_refusal_gives_its_status_at_once(server):
    server.script = [403]
    with pytest.raises(DownloadError, match="HTTP 403 Forbidden"):
        fetch(server)
    assert len(server.requests) == 1


def test_a_wrong_file_is_not_kept(server):
    server.content = b"a login page"
    with pytest.raises(DownloadError, match="checksum"):
        fetch(server)
    assert not snapshot("got")
