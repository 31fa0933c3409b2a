import json
import os
import shutil

import numpy as np
import pytest

from lscnet_jax import prepare
from lscnet_jax.errors import ConfigError, DataError, StoreError
from lscnet_jax.preparation import extraction, sharding
from tests.support import TINY, flip_bit, snapshot, sound, write


def folds_of(shards):
    return {entry.id: entry.fold for entry in shards.catalog.entries}


def test_the_cache_follows_audio_labels_and_features_but_not_the_model(own_sounds):
    first = prepare(own_sounds, TINY)
    written = (first.folder / first.shards[0].name).stat().mtime
    assert prepare(own_sounds, TINY, overrides={"model.width": 1}).folder == first.folder
    assert (first.folder / first.shards[0].name).stat().mtime == written

    folders = {first.folder, prepare(own_sounds, TINY, overrides={"features.bands": 8}).folder}
    path = own_sounds / "tone/tone00.wav"
    before = path.stat()
    os.utime(write(path, sound("tone", 99)), ns=(before.st_atime_ns, before.st_mtime_ns))
    folders.add(prepare(own_sounds, TINY).folder)
    path.rename(own_sounds / "hiss" / path.name)
    folders.add(prepare(own_sounds, TINY).folder)
    assert len(folders) == 4


def test_copies_segments_and_groups_stay_in_one_fold(own_sounds):
    shutil.copy(own_sounds / "tone/tone00.wav", own_sounds / "tone/copy.wav")
    rows = [f"tone/tone{i:02}.wav,tone,,," for i in range(10)] + ["tone/copy.wav,tone,,,"]
    rows += [f"hiss/hiss00.wav,hiss,,0.{i},0.{i + 1}" for i in range(4)]
    rows += [f"clicks/clicks{i:02}.wav,clicks,g{i % 2},," for i in range(8)]
    (own_sounds / "t.csv").write_text("path,label,group,start,end\n" + "\n".join(rows))
    shards = prepare(own_sounds / "t.csv", TINY)
    folds = folds_of(shards)
    assert folds["tone/copy.wav"] == folds["tone/tone00.wav"]
    spread = {
        k: len({f for n, f in folds.items() if n.startswith(k)}) for k in ("tone", "hiss", "clicks")
    }
    assert spread == {"tone": 5, "hiss": 1, "clicks": 2}
    assert shards.catalog.folding == "split by group"
    assert "All clips of hiss are in one fold" in " ".join(shards.catalog.origin.notes)


def test_bad_files_are_all_listed_and_skipped_only_on_request(own_sounds):
    (own_sounds / "tone/empty.wav").touch()
    write(own_sounds / "hiss/nan.wav", np.full(500, np.nan), subtype="FLOAT")
    (own_sounds / "clicks/cut.wav").write_bytes((own_sounds / "tone/tone00.wav").read_bytes()[:999])
    for _ in range(2):  # The second time, shards without them are cached.
        with pytest.raises(DataError, match=r"(?s)cut\.wav: trunc.*nan\.wav.*NaN.*empty\.wav"):
            prepare(own_sounds, TINY)
        catalog = prepare(own_sounds, TINY, skip_bad=True).catalog
        assert list(catalog.skipped) == ["clicks/cut.wav", "hiss/nan.wav", "tone/empty.wav"]
        assert len(catalog.entries) == 45


def test_ultrasound_names_the_setting_to_raise(own_sounds):
    write(own_sounds / "bat/call.wav", np.sin(np.arange(50000)) / 2, 250_000)
    with pytest.raises(DataError, match=r"of bat .*features\.sample_rate_hz=250000"):
        prepare(own_sounds, TINY)


@pytest.mark.parametrize(
    "harm", [flip_bit, lambda p: p.write_bytes(p.read_bytes()[:-9]), os.remove]
)
def test_a_damaged_shard_is_named_and_rebuilt_if_the_audio_is_there(
    own_sounds, tmp_path, caplog, harm
):
    path = tmp_path / "out" / prepare(own_sounds, TINY, out="out").shards[2].name
    whole = path.read_bytes()
    harm(path)
    prepare("out", TINY)
    assert path.name in caplog.text and path.read_bytes() == whole
    harm(path)
    shutil.rmtree(own_sounds)
    with pytest.raises(StoreError, match=path.name):
        prepare("out", TINY)


def test_an_interrupted_prepare_keeps_its_finished_parts(own_sounds, monkeypatch):
    monkeypatch.setattr(sharding, "SHARD_CLIPS", 10)
    extract, asked = extraction.extract, []

    def failing(clips, *rest):
        asked.append(len(clips))
        for number, result in enumerate(extract(clips, *rest)):
            if number == 25:
                raise KeyboardInterrupt
            yield result

    monkeypatch.setattr(extraction, "extract", failing)
    with pytest.raises(KeyboardInterrupt):
        prepare(own_sounds, TINY, out="out")
    assert len(list(prepare(own_sounds, TINY, out="out").read(range(45)))) == 45
    assert asked == [45, 25]


def test_worker_processes_write_the_same_shards(sounds, monkeypatch):
    settings = {"features.inputs": "c_msr"}
    expected = prepare(sounds, overrides=settings, out="threads")
    monkeypatch.setenv("LSCNET_CORES", "2")
    for module in (sharding, extraction):
        monkeypatch.setattr(module, "SHARD_CLIPS", 9)
    monkeypatch.delattr(extraction, "extract")
    found = prepare(sounds, overrides=settings, out="processes")
    assert found.catalog == expected.catalog
    for ours, theirs in zip(found.read(range(45)), expected.read(range(45)), strict=True):
        np.testing.assert_array_equal(ours.features, theirs.features)


def test_shards_with_other_features_or_a_newer_format_are_refused(sounds, tmp_path):
    prepare(sounds, TINY, out="out")
    with pytest.raises(ConfigError, match=r"features\.bands is 16 there and 8 here"):
        prepare("out", TINY, overrides={"features.bands": 8})
    manifest = tmp_path / "out/shards.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 9}))
    with pytest.raises(StoreError, match="version 9, from a newer release"):
        prepare("out", TINY)


@pytest.mark.parametrize("other", ["files", "data", "features"])
def test_out_never_replaces_anything_else(sounds, own_sounds, tmp_path, other):
    if other == "files":
        write(tmp_path / "out/mine.wav", sound("tone"))
    elif other == "data":
        prepare(own_sounds, TINY, out="out")
    else:
        prepare(sounds, TINY, overrides={"features.bands": 8}, out="out")
    before = snapshot("out")
    with pytest.raises(StoreError, match="--out"):
        prepare(sounds, TINY, out="out")
    assert snapshot("out") == before
