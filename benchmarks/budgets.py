"""Times and memory that have a budget and no peer. Each stage yields its cases."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.audio import class_folders, long_recording
from benchmarks.measure import OURS, Setup, Timing, lscnet, race, warmed_up, whole_process
from benchmarks.stages import QUICK, Cases


def _case(name: str, timing: Timing, **facts: Any) -> dict[str, Any]:
    print(f"{name}: {timing.seconds:.3g} s, {timing.peak_mb:.0f} MB {facts or ''}", file=sys.stderr)
    return {"case": name, "seconds": timing.seconds, "peak_mb": timing.peak_mb, **facts}


def startup(setup: Setup) -> Cases:
    data = class_folders(setup.folder, clips := setup.count(8732), 4)
    commands = {
        "--help": lambda: whole_process("-m", "lscnet_jax", "--help"),
        f"prepare, {clips} clips, cached": lambda: lscnet("prepare", *QUICK, "--data", data),
    }
    for name, run in commands.items():
        yield _case(name, min(run() for _ in range(setup.repeats + 1)))


def timeline(setup: Setup) -> Cases:
    """With the bundled model: single recordings, then a folder of one-minute files."""
    out = setup.folder / "timelines"
    for files, minutes in (
        (1, 1),
        (1, setup.count(60)),
        (1, setup.count(600)),
        (setup.count(1000), 1),
    ):
        recording = long_recording(setup.folder, minutes)
        shutil.rmtree(out, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=setup.folder) as folder:
            for number in range(files):
                Path(folder, f"{number}.wav").hardlink_to(recording)
            timing = lscnet("predict", folder, "--timeline", "--out", out)
        rate = 60 * files * minutes / timing.seconds
        yield _case(f"{files} x {minutes} minutes", timing, times_real_time=rate)


def scale(setup: Setup) -> Cases:
    """UrbanSound8K's clip count and ten times that: `prepare`, an epoch, the streamed rate."""
    for clips in (setup.count(8732), setup.count(87320)):
        data, shards = class_folders(setup.folder, clips, 1.5, 22050), setup.folder / "scale-shards"
        shutil.rmtree(shards, ignore_errors=True)
        yield _case(
            f"prepare, {clips} clips", lscnet("prepare", *QUICK, "--data", data, "--out", shards)
        )
        shutil.rmtree(workdir := setup.folder / "scale-run", ignore_errors=True)
        flags = [*QUICK, "--config.train.epochs=1", "--config.runtime.memory_budget_mb=64"]
        timing = lscnet("train", "--data", shards, "--workdir", workdir, "--folds", 1, *flags)
        yield _case(f"one epoch and its scoring, {clips} clips, streamed", timing)
    calls = {
        name: ("ours.train", {"runtime.memory_budget_mb": mb}, shards, 200)
        for name, mb in ((OURS, 64), ("resident", 2**20))
    }
    with warmed_up(calls) as contenders:
        yield race(f"200 steps, {clips} clips, streamed", contenders, setup.repeats)
