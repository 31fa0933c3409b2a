"""`prepare --out` over earlier shards, and clips that could not be read at first."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from lscnet_jax import prepare
from lscnet_jax.audio.recording import Recording
from lscnet_jax.errors import DataError, StoreError
from lscnet_jax.store.shards import Shards
from lscnet_jax.system.files import as_path
from tests.support import CLASSES, TINY, snapshot, sound, write


def write_table(folder, folds):
    rows = [f"{c}/{c}{i:02}.wav,{c},{i % folds}" for c in CLASSES for i in range(folds)]
    (folder / "t.csv").write_text("\n".join(["path,label,fold", *rows]))
    return folder / "t.csv"


def clips_in(folder):
    shards = Shards.open(as_path(folder))
    return len(list(shards.read(range(len(shards.catalog.entries)))))


@pytest.mark.parametrize("fault", ["moved audio", "bad file"])
def test_a_failed_prepare_changes_nothing(own_sounds, fault):
    table = write_table(own_sounds, 2)
    prepare(table, TINY, out="out")
    before = snapshot("out")
    if fault == "moved audio":
        for label in CLASSES:
            shutil.rmtree(own_sounds / label)
    else:
        (own_sounds / "tone/tone00.wav").write_text("junk")
    with pytest.raises(DataError):
        prepare(table, TINY, out="out")
    assert snapshot("out") == before


@pytest.mark.parametrize("has_links", [True, False])
def test_shards_open_after_a_kill_at_any_moment(own_sounds, monkeypatch, capsys, has_links):
    prepare(write_table(own_sounds, 3), TINY, out="out")
    table, moments = write_table(own_sounds, 2), []

    def copy_before(change):  # A copy is what a kill at that moment would leave.
        def changing(*arguments, **options):
            moments.append(shutil.copytree("out", f"moment{len(moments)}"))
            return change(*arguments, **options)

        return changing

    def no_link(*_):
        raise OSError(errno.EPERM, "no hard links")

    with monkeypatch.context() as patch:
        if not has_links:
            patch.setattr(os, "link", no_link)
        for name in ("replace", "rename", "link", "unlink", "remove", "rmdir"):
            patch.setattr(os, name, copy_before(getattr(os, name)))
        prepare(table, TINY, out="out")
    counts = [clips_in(moment) for moment in moments]
    assert set(counts) == {9, 6} and counts == sorted(counts, reverse=True)

    def visible(folder):
        return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}

    prepare(table, TINY, out="fresh")
    assert not list(Path("out").glob(".*/*")) and not capsys.readouterr().out
    for moment in ["out", *moments[::3]]:
        prepare(table, TINY, out=moment)
        assert visible(moment) == visible("fresh")


def test_a_job_never_reads_other_clips_than_it_opened(own_sounds):
    table = write_table(own_sounds, 2)
    opened = prepare(table, TINY, out="out")
    table.write_text(table.read_text().replace("s00", "s09"))
    prepare(table, TINY, out="out")
    with pytest.raises(StoreError, match="prepared again"):
        list(opened.read([0]))


def test_another_programs_manifest_is_left_alone(sounds):
    Path("out").mkdir()
    Path("out/shards.json").write_text('{"mine": 1}')
    with pytest.raises(StoreError, match="other files"):
        prepare(sounds, TINY, out="out")
    assert Path("out/shards.json").read_text() == '{"mine": 1}'


@pytest.mark.parametrize("out", [None, "out"])
@pytest.mark.parametrize("skip_bad", [False, True])
def test_a_clip_that_failed_once_is_tried_again(own_sounds, monkeypatch, out, skip_bad):
    table, from_file = write_table(own_sounds, 2), Recording.from_file
    unreadable = write("unreadable.wav", np.full(500, np.nan), subtype="FLOAT")

    def failing(path, *span):
        return from_file(str(unreadable) if path.endswith("tone00.wav") else path, *span)

    with monkeypatch.context() as patch:
        patch.setattr(Recording, "from_file", failing)
        first = prepare(table, TINY, out=out, skip_bad=True)
        assert list(first.catalog.skipped) == ["tone/tone00.wav"]
        assert prepare(table, TINY, out=out, skip_bad=True).folder == first.folder
    second = prepare(table, TINY, out=out, skip_bad=skip_bad)
    assert not second.catalog.skipped and clips_in(second.folder) == 6
    assert prepare(table, TINY, out=out).folder == second.folder
    assert out or len(list(first.read(range(5)))) == 5


def test_changed_audio_updates_the_folder(own_sounds):
    table = write_table(own_sounds, 2)
    before = prepare(table, TINY, out="out").catalog.identity()
    write(own_sounds / "tone/tone00.wav", sound("tone", 99))
    assert prepare(table, TINY, out="out").catalog.identity().audio != before.audio
