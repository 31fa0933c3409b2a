"""Whole jobs through the command, a script and Python: with an empty cache, then a warm one."""

import csv
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.audio import class_folders, long_recording
from benchmarks.measure import Setup, lscnet_command, whole_process
from benchmarks.stages import QUICK, Cases

Command = list[Any]
_PREDICT = "import sys, lscnet_jax; lscnet_jax.predict(sys.argv[1])"


def _table(path: Path, header: str, rows: Iterable[Sequence[Any]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def _events(recording: Path, minutes: int, count: int) -> list[tuple[Any, ...]]:
    """Half-second sounds of two of the bundled model's classes, evenly spread."""
    starts = (round(i * (60 * minutes - 1) / count, 3) for i in range(count))
    return [(recording, s, s + 0.5, ("dog", "rooster")[i % 2]) for i, s in enumerate(starts)]


def _on_a_recording(setup: Setup, out: Path) -> dict[str, Command]:
    hour = long_recording(setup.folder, minutes := setup.count(60))
    few, many = (_events(hour, minutes, setup.count(count)) for count in (500, 100_000))
    marks = _table(setup.folder / "marks.csv", "path,start,end,label", few)
    scored = [(*row, 0.9) for row in many]
    found = _table(setup.folder / "found.csv", "path,start_s,end_s,label,probability", scored)
    in_folds = [(*row, i * 5 // len(many)) for i, row in enumerate(many)]
    segments = _table(setup.folder / "segments.csv", "path,start,end,label,fold", in_folds)
    return {
        f"tune, {len(few)} marks": lscnet_command(
            "tune", "--model", "bundled", "--data", marks, "--out", out
        ),
        f"review, {len(many)} events": lscnet_command("review", found, "--out", out / "page.html"),
        f"summary, {len(many)} events": lscnet_command(
            "summary", found, "--out", out / "page.html"
        ),
        f"prepare, {len(many)} rows": lscnet_command(
            "prepare", "--data", segments, *QUICK, "--out", out
        ),
    }


def _on_clips(setup: Setup, out: Path) -> dict[str, Command]:
    clips = sorted((data := class_folders(setup.folder, 200, 5)).glob("*/*.wav"))
    tagged = [(clip, f"{clip.parent.name};kind{i % 3}") for i, clip in enumerate(clips)]
    tags = _table(setup.folder / "tags.csv", "path,labels", tagged)
    briefly = ("--folds", 1, "--config.train.epochs=1", "--workdir", out)
    study = ("--study", "blocks", "--config", "narrow", "--data", data)
    return {
        "predict, one file": lscnet_command("predict", clips[0]),
        "predict in Python, one file": ["-c", _PREDICT, clips[0]],
        "ablate, an epoch of five variants": lscnet_command("ablate", *study, *briefly),
        "train.py, an epoch with several labels": ["train.py", "--data", tags, *briefly, "--quiet"],
        "train.py, the demo": ["train.py", "--workdir", out, "--quiet"],
    }


def jobs(setup: Setup) -> Cases:
    out = setup.folder / "job"
    for name, command in (_on_clips(setup, out) | _on_a_recording(setup, out)).items():
        timings = []
        with (
            tempfile.TemporaryDirectory(dir=setup.folder) as cache,
            mock.patch.dict(os.environ, LSCNET_CACHE=cache),
        ):
            for _ in ("cold", "warm"):
                shutil.rmtree(out, ignore_errors=True)
                timings.append(whole_process(*command))
        cold, warm = timings
        print(f"{name}: {cold.seconds:.3g} s cold, {warm.seconds:.3g} s warm", file=sys.stderr)
        yield {
            "case": name,
            "seconds": warm.seconds,
            "cold_seconds": cold.seconds,
            "peak_mb": max(cold.peak_mb, warm.peak_mb),
        }
