import dataclasses
import functools
import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import pytest

from lscnet_jax.datasets import download, read_dataset
from lscnet_jax.datasets.clips import Clip, Dataset, Origin
from lscnet_jax.errors import DataError
from tests.support import sound, write


def lay_out(root, *names):
    for name in names:
        write(root / name, sound("tone", seconds=0.1))
    return root


def esc50(root):
    (root / "meta").mkdir(parents=True)
    rows = "1-100-A-0.wav,1,0,dog,True\n2-200-A-5.wav,2,5,cat,False\n"
    (root / "meta/esc50.csv").write_text(f"filename,fold,target,category,esc10\n{rows}")
    return lay_out(root, "audio/1-100-A-0.wav", "audio/2-200-A-5.wav")


def urbansound8k(root):
    (root / "metadata").mkdir(parents=True)
    rows = "7-3-0-0.wav,1,dog_bark\n8-8-0-0.wav,10,siren\n9-8-0-0.wav,10,siren\n"
    (root / "metadata/UrbanSound8K.csv").write_text(f"slice_file_name,fold,class\n{rows}")
    return lay_out(root, "audio/fold1/7-3-0-0.wav", "audio/fold10/8-8-0-0.ogg")


def first_esc10(root):
    return lay_out(root, "001 - Dog bark/1-100-A.ogg", "002 - Rain/2-200-A.ogg")


def folders(root):
    return lay_out(root, "cat/a.WAV", "dog/site/b.flac")


def table(root):
    (folders(root) / "list.csv").write_text("path,label\ncat/a.WAV,cat\ndog/site/b.flac,dog\n")
    return root / "list.csv"


@pytest.mark.parametrize(
    ("make", "name", "labels", "folds"),
    [
        (esc50, "ESC-50", ["dog", "cat"], ["1", "2"]),
        (urbansound8k, "UrbanSound8K", ["dog_bark", "siren"], ["1", "10"]),
        (first_esc10, "ESC-10", ["dog", "rain"], ["1", "2"]),
        (folders, "data", ["cat", "dog"], [None, None]),
        (table, "list", ["cat", "dog"], [None, None]),
    ],
)
def test_each_layout_is_recognised_by_its_content(tmp_path, make, name, labels, folds):
    dataset = read_dataset(str(make(tmp_path / "data")), tmp_path)
    assert dataset.origin.name == name
    assert [(*c.labels, c.fold) for c in dataset.clips] == list(zip(labels, folds, strict=True))
    assert all(Path(clip.path).is_file() for clip in dataset.clips)


def test_official_clips_have_sources_and_absent_ones_are_listed(tmp_path):
    dataset = read_dataset(str(urbansound8k(tmp_path / "data")), tmp_path)
    assert [clip.source for clip in dataset.clips] == ["freesound:7", "freesound:8"]
    assert dataset.origin.missing_files == ["9-8-0-0.wav"]


def test_only_audio_is_taken_from_folders_whatever_its_extension(tmp_path):
    root = folders(tmp_path / "data")
    for junk in (".DS_Store", "cat/._a.WAV", "cat/notes.txt", "README"):
        (root / junk).write_text("junk")
    shutil.copy(root / "cat/a.WAV", root / "cat/b.dat")
    clips = read_dataset(str(root), tmp_path).clips
    found = [(clip.id, clip.group) for clip in clips]
    assert found == [("cat/a.WAV", None), ("cat/b.dat", None), ("dog/site/b.flac", "site")]


def test_groups_from_file_names(tmp_path):
    root = str(lay_out(tmp_path / "data", "cat/p1_a.wav", "dog/p2_a.wav"))
    assert [c.group for c in read_dataset(root, tmp_path, group_by=r"p(\d)_").clips] == ["1", "2"]
    with pytest.raises(DataError, match=r"no group in the names of dog/p2_a\.wav"):
        read_dataset(root, tmp_path, group_by="p1")


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["a.wav"], "no class's folder"), (["train/a/1.wav", "test/2.wav"], "look like splits")],
)
def test_folders_that_are_not_classes_are_refused(tmp_path, names, cause):
    with pytest.raises(DataError, match=cause):
        read_dataset(str(lay_out(tmp_path / "data", *names)), tmp_path)


def test_too_many_classes_are_refused():
    with pytest.raises(DataError, match="5,001 classes"):
        Dataset(Origin("x"), [Clip(str(i), "", (str(i),)) for i in range(5001)])


def test_the_demo_is_labelled_synthetic(tmp_path):
    dataset = read_dataset("demo", tmp_path)
    assert dataset.origin.synthetic and "synthetic" in dataset.origin.name
    assert len(dataset.classes) == 6


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.fixture(params=["zip", "gztar"])
def release(request, tmp_path, server, monkeypatch):
    root = esc50(tmp_path / "packed/ESC-50-abc")
    archive = Path(shutil.make_archive(tmp_path / "served/esc", request.param, root.parent))
    hashes = (hashlib.md5(p.read_bytes()).hexdigest() for p in (root / "meta/esc50.csv", archive))
    release = download.Release("ESC-50", f"{server}/{archive.name}", *hashes)
    monkeypatch.setattr(download, "ESC50_RELEASE", release)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return release


def test_a_name_downloads_once(release, tmp_path):
    assert read_dataset("esc50", tmp_path / "cache").classes == ["cat", "dog"]
    shutil.rmtree(tmp_path / "served")
    assert read_dataset("esc10", tmp_path / "cache").classes == ["dog"]


@pytest.mark.parametrize(
    ("field", "cause"),
    [("table_md5", "not the official one"), ("archive_md5", "checksum"), ("url", "unpack it into")],
)
def test_a_failed_download_is_explained_and_not_kept(release, tmp_path, field, cause):
    broken = dataclasses.replace(release, **{field: getattr(release, field) + "0"})
    with pytest.raises(DataError, match=cause):
        download.fetch(broken, tmp_path / "cache")
    assert not (tmp_path / "cache/ESC-50").exists()
