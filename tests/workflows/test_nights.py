import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lscnet_jax
from lscnet_jax import cli
from lscnet_jax.errors import AudioError, StoreError
from lscnet_jax.reporting.timeline_picture import timeline_png
from lscnet_jax.store.timeline_journal import JOURNAL
from lscnet_jax.tasks.events import Event
from lscnet_jax.tasks.timelines import Timeline
from tests import support
from tests.support import RATE, read_csv, snapshot, sound

KILLED_AT_THE_THIRD = """
import os, signal, sys
from lscnet_jax import cli
def watch(event, arguments):
    if event == "os.rename" and "night2" in str(arguments[1]) and str(arguments[1])[-3:] == "png":
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
cli.run(sys.argv[1:])
"""


def night(path, label="tone"):
    return support.write(path, np.concatenate([np.zeros(RATE), sound(label, 99, 1.5)]))


@pytest.fixture
def nights():
    return [str(night(f"in/night{n}.wav", ("tone", "hiss")[n % 2])) for n in range(4)]


@pytest.fixture
def run(workdir, monkeypatch):
    """A call that gives its results, and the names of the files that it read."""
    read, timelines = [], lscnet_jax.Classifier.timelines

    def watched(self, paths, **options):
        read[:] = [Path(path).stem for path in paths]
        return timelines(self, paths, **options)

    monkeypatch.setattr(lscnet_jax.Classifier, "timelines", watched)

    def call(paths="in", out="out", fold="1", **options):
        return lscnet_jax.timeline(paths, workdir, out=out, fold=fold, **options), list(read)

    return call


def listed(name="events.csv", column="label"):
    return {Path(row["path"]).stem: row[column] for row in read_csv(f"out/{name}")}


def test_the_tables_hold_every_file_and_name_a_bad_one(nights, workdir, capsys):
    Path("in/bad.wav").write_text("not audio")
    Path("again.wav").symlink_to(nights[0])
    command = ["predict", "in", "again.wav", "typo.wav", "--timeline", "--out", "out"]
    assert cli.run([*command, "--model", str(workdir), "--fold", "1"]) == 1
    assert "error: in/bad.wav" in (err := capsys.readouterr().err) and "error: typo.wav" in err
    classifier = lscnet_jax.Classifier.load(workdir, fold=1)
    alone = [(path, *e[:3]) for path in nights for e in classifier.timeline(path).events]
    assert [
        (os.path.relpath(row["path"]), float(row["start_s"]), float(row["end_s"]), row["label"])
        for row in read_csv("out/events.csv")
    ] == alone
    assert listed("recordings.csv", "seconds") == {"bad": ""} | {
        Path(n).stem: "2.5" for n in nights
    }
    assert sorted(p.suffix for p in Path("out").glob("night*")) == sorted(
        [".csv", ".png", ".txt"] * 4
    )
    assert lscnet_jax.summary("out").tally.events.sum() == len(alone)


def test_a_killed_job_resumes_without_redoing_or_doubling(nights, run, workdir):
    command = ["predict", "in", "--timeline", "--out", "out", "--model", workdir, "--fold", "1"]
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_THIRD, *command])
    assert killed.returncode == -signal.SIGKILL
    with Path("out", JOURNAL).open("ab") as journal:
        journal.write(b'["/half a line')
    resumed, read = run()
    assert read == ["night2", "night3"]
    assert resumed == run(out="unbroken")[0]
    for path in Path("unbroken").glob("[!.]*"):
        assert Path("out", path.name).read_bytes() == path.read_bytes()
    assert run() == (resumed, [])


def test_nothing_stale_is_reused(nights, run):
    run()
    before = Path(nights[0]).stat()
    night(nights[0], "clicks")
    os.utime(nights[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    next(Path("out").glob("night1*.png")).write_bytes(b"")  # As after a power cut.
    Path(nights[2]).write_text("not audio")
    results, read = run()
    assert read == ["night0", "night1", "night2"] and isinstance(results[nights[2]], AudioError)
    assert listed() == {"night0": "clicks", "night1": "hiss", "night3": "hiss"}
    assert not list(Path("out").glob("night2*"))
    options = {}
    for change in ({"threshold": 0.6}, {"closed_set": True}, {"fold": "2"}):
        assert run(nights[3], **(options := options | change))[1] == ["night3"]


def test_a_call_with_other_files_loses_nothing(nights, run, caplog):
    run(nights[:2])
    shutil.move(nights[0], "elsewhere.wav")
    results, _ = run([nights[0], *nights[2:]], threshold=0.6)
    assert isinstance(results[nights[0]], AudioError)
    assert listed() == {"night0": "tone", "night1": "hiss", "night2": "tone", "night3": "hiss"}
    assert "another model or threshold" in caplog.text


def test_an_edited_or_foreign_table_is_never_replaced(nights, run):
    run(nights[0])
    edited = Path("out/events.csv").read_bytes().replace(b",tone,", b",whistle,")
    Path("other").mkdir()
    for folder in ("out", "other"):
        Path(folder, "events.csv").write_bytes(edited)
        before = snapshot(folder)
        with pytest.raises(StoreError, match=r"events\.csv exists"):
            run(out=folder)
        assert snapshot(folder) == before


def test_the_picture_shows_a_brief_event_in_its_place():
    probabilities = np.full((3600, 40), 0.2)
    probabilities[2700, 39] = 0.1
    names, events = [f"class {n} " * 9 for n in range(40)], []
    events.append(Event(2700, 2700.1, names[39], 0.1))
    timeline = Timeline("a.wav", names, np.arange(3601.0), probabilities, np.zeros(3600), events)
    Path("a.png").write_bytes(timeline_png(timeline))
    pixels = np.asarray(Image.open("a.png").convert("RGB"))[:-50]  # Without the key.
    [axis] = np.nonzero((pixels[50] != 255).any(axis=-1))
    _, orange = np.nonzero((pixels == (255, 140, 0)).all(axis=-1))
    assert (orange.min() - axis.min()) / len(axis) == pytest.approx(0.75, abs=0.002)
