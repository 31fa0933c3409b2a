import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import lscnet_jax
from lscnet_jax import cli, prepare
from lscnet_jax.errors import ConfigError
from lscnet_jax.preparation import keys
from lscnet_jax.store import hashes
from lscnet_jax.store.documents import read_document, write_document
from lscnet_jax.system import compiled
from lscnet_jax.system.files import as_path
from tests.support import TINY, snapshot, sound, write, write_classes

HOLD = """
import sys
from lscnet_jax.store.cache import lease_on
lease = lease_on(sys.argv[1])
print(flush=True)
sys.stdin.read()
"""


def prepared(name):
    return prepare(write_classes(Path(name), count=2), TINY, cache="cache")


def put(path, content="x"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)
    return Path(path)


def test_only_content_and_the_format_version_name_a_shard_folder(monkeypatch):
    monkeypatch.setattr(hashes, "_CLOCK_TICK_NS", 0)
    folder, path = prepared("a").folder, Path("a/tone/tone00.wav")
    hash_of, read = hashes.file_identity, []
    monkeypatch.setattr(hashes, "file_identity", lambda path: read.append(path) or hash_of(path))
    path.chmod(0o600)
    path.touch()
    for _ in range(2):
        assert prepare("a", TINY, cache="cache").folder == folder
    assert read == [str(path.resolve())]

    before = path.stat()
    os.utime(write(path, sound("tone", 99)), ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = prepare("a", TINY, cache="cache").folder
    monkeypatch.setattr(keys, "VERSION", 99)
    assert len({folder, changed, prepare("a", TINY, cache="cache").folder}) == 3


def test_the_least_recently_used_shards_go_first_unless_they_are_in_use(monkeypatch):
    held, used_again, forgotten = prepared("a"), prepared("b").folder, prepared("c").folder
    prepare(used_again, TINY)
    size = max(entry.size_bytes for entry in lscnet_jax.cache(cache="cache").entries)
    monkeypatch.setenv("LSCNET_CACHE_GB", str(3.5 * size / 1e9))
    newest = prepared("d").folder
    assert held.folder.exists() and used_again.exists() and not forgotten.exists()
    monkeypatch.setenv("LSCNET_CACHE_GB", "0")
    assert prepared("e").folder.exists() and held.folder.exists() and not newest.exists()
    monkeypatch.setenv("LSCNET_CACHE_GB", "lots")
    with pytest.raises(ConfigError, match="LSCNET_CACHE_GB"):
        prepared("f")


def test_pruning_spares_running_jobs_downloads_and_other_peoples_files(capsys):
    busy, idle = prepared("a").folder, prepared("b").folder
    program = put(f"cache/compiled/jit_f-{'0' * 64}-cache")
    download = put("cache/data/ESC-50/audio/1.wav")
    others = ["notes", "compiled/a", "data/mine/a", "shards/mine/a", f"shards/{'0' * 16}/a"]
    others = {str(put(f"cache/{name}")) for name in [*others, f"shards/{idle.name}/a"]}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, busy], **pipes) as job:
        job.stdout.readline()
        before = snapshot("cache")
        assert cli.run(["cache", "--cache", "cache"]) == 0
        rows = [line.split() for line in capsys.readouterr().out.splitlines()]
        assert ["shards", "2", "1"] in [row[:3] for row in rows] and snapshot("cache") == before
        assert cli.run(["cache", "--cache", "cache", "--prune"]) == 0
        assert (busy / "shards.json").exists() and download.exists()
        assert not (idle / "shards.json").exists() and not program.exists()
        job.kill()
    assert not lscnet_jax.cache(prune=True, downloads=True, cache="cache").entries
    assert set(snapshot("cache")) == others


def test_compiled_programs_are_bounded(monkeypatch):
    paths = [put(f"cache/compiled/jit_f-{str(i) * 64}-cache", "x" * 10) for i in range(4)]
    for seconds, path in enumerate(paths):
        os.utime(path, (seconds, seconds))
    monkeypatch.setattr(compiled, "LIMIT_BYTES", 25)
    compiled._trim_once(Path("cache").resolve())
    assert [path.exists() for path in paths] == [False, False, True, True]


def test_evaluate_prepares_pruned_shards_again(sounds, own_workdir):
    path = as_path(own_workdir / "run.json")
    run = read_document(path, "run", dict)
    run["shards"] = str(prepare(sounds, TINY, cache="cache").folder)
    write_document(path, "run", run)
    assert "shards" in {entry.kind for entry in lscnet_jax.cache(prune=True, cache="cache").removed}
    trained = json.loads((own_workdir / "results.json").read_text())
    assert lscnet_jax.evaluate(own_workdir, cache="cache")["per_class"] == trained["per_class"]
