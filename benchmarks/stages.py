"""The stages that have a peer. Each yields its cases."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.audio import class_folders
from benchmarks.measure import OURS, ROOT, Contender, Setup, Timing, call, lscnet, race
from lscnet_jax.config import Config
from lscnet_jax.system.workers import cores

Cases = Iterator[dict[str, Any]]
_FRAMES = int(5 / Config().features.frame_seconds) + 1  # Of a five-second clip.
_CPU_MODES = ("eager", "channels-last", "compile")
_MODELS = {
    "quick": {},
    "LSCNet-19": {"model.width": 1.0},
    "LSCNet-13, width 0.75, 72 x 40": {
        "model.depth": 13,
        "model.width": 0.75,
        "features.bands": 40,
        "train.window_frames": 72,
    },
}


def _macs(config: Config) -> int:

    from lscnet_jax.models.blueprint import Blueprint
    from lscnet_jax.models.families import count_macs

    return count_macs(Blueprint(config.features, config.model, config.train.window_frames, 10))


def _torch(
    function: str, *arguments: Any, modes: tuple[str, ...] = _CPU_MODES
) -> dict[str, Contender]:
    return {
        f"PyTorch {mode}": functools.partial(call, f"torch_peer.{function}", *arguments, mode)
        for mode in modes
    }


def separate(setup: Setup) -> Cases:
    for frames, bins, clips in ((216, 64, 64), (216, 128, 32), (216, 513, 8), (1291, 80, 8)):
        for length in (17, 31):
            shape = (setup.count(clips / 2) * cores(), frames, bins)
            contenders = {OURS: functools.partial(call, "ours.separate", shape, length)} | {
                f"SciPy {median}": functools.partial(
                    call, "librosa_peer.separate", shape, length, median
                )
                for median in ("2-D", "1-D")
            }
            yield race(
                f"{' x '.join(map(str, shape))}, length {length}",
                contenders,
                setup.repeats,
                ["SciPy 1-D"],
            )


def _prepare_case(
    setup: Setup, clips: int, seconds: int, bands: int, length: int
) -> dict[str, Any]:
    data, out = class_folders(setup.folder, clips, seconds), setup.folder / "prepared"
    settings = {
        "inputs": "c_msr",
        "bands": bands,
        "harmonic_length": length,
        "percussive_length": length,
    }
    flags = [f"--config.features.{name}={value}" for name, value in settings.items()]

    def afresh(run: Contender) -> Timing:
        shutil.rmtree(out, ignore_errors=True)
        os.sync()
        return run()

    contenders = {
        OURS: functools.partial(lscnet, "prepare", "--data", data, "--out", out, *flags)
    } | {
        f"librosa, {median} filter": functools.partial(
            call, "librosa_peer.prepare", data, out, bands, length, median
        )
        for median in ("2-D", "1-D")
    }
    contenders = {name: functools.partial(afresh, run) for name, run in contenders.items()}
    case = f"{clips} clips of {seconds} s, {bands} bands, length {length}"
    return race(case, contenders, setup.repeats, ["librosa, 1-D filter"])


def prepare(setup: Setup) -> Cases:
    for clips, seconds in ((2000, 5), (8732, 4)):
        for bands, length in ((64, 17), (128, 31)):
            yield _prepare_case(setup, setup.count(clips), seconds, bands, length)


def train(setup: Setup) -> Cases:
    data, steps = class_folders(setup.folder, 200, 5), 4 * setup.count(6)
    for name, settings in _MODELS.items():
        contenders = {OURS: functools.partial(call, "ours.train", settings, data, steps)}
        config = Config().override(settings)
        crops = steps * config.train.batch_size
        work = {"crops": crops, "gflop": 6e-9 * crops * _macs(config)}
        yield race(name, contenders | _torch("train", settings, steps), setup.repeats, **work)


def evaluate(setup: Setup) -> Cases:
    from lscnet_jax.features.windows import window_count

    data = class_folders(setup.folder, clips := 10 * setup.count(60), 5)
    for name, settings in _MODELS.items():
        contenders = {OURS: functools.partial(call, "ours.evaluate", settings, data)}
        config = Config().override(settings)
        windows = clips * window_count(_FRAMES, config.train.window_frames)
        work = {"clips": clips, "gflop": 2e-9 * windows * _macs(config)}
        yield race(name, contenders | _torch("evaluate", settings, data), setup.repeats, **work)


def predict(setup: Setup) -> Cases:
    data = class_folders(setup.folder, clips := setup.count(1000), 5)
    for name, settings in list(_MODELS.items())[:2]:
        model = Path(tempfile.mkdtemp(dir=setup.folder))
        call("ours.write_model", settings, model)
        contenders = {OURS: functools.partial(lscnet, "predict", data, "--model", model)} | {
            f"librosa, PyTorch {mode}": functools.partial(
                call, "torch_peer.predict", settings, data, mode, "2-D"
            )
            for mode in _CPU_MODES[1:]
        }
        yield race(f"{clips} files of 5 s, {name}", contenders, setup.repeats)


def gpu(setup: Setup) -> Cases:
    """The training tests on this machine's default device, then a whole cross-validation."""
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    on_gpu = subprocess.check_output(probe, text=True).strip() == "gpu"
    if on_gpu:
        checks = [sys.executable, "-m", "pytest", "-q", "-m", "accelerator"]
        environment = os.environ | {"JAX_PLATFORMS": "cuda"}
        subprocess.run(checks, cwd=ROOT, env=environment, stdout=sys.stderr, check=True)
    data, shards = (
        class_folders(setup.folder, 10 * setup.count(200), 5),
        setup.folder / "gpu-shards",
    )
    settings = {"model.width": 1.0, "train.epochs": setup.count(40)}
    flags = [f"--config.{name}={value}" for name, value in settings.items()]
    shutil.rmtree(shards, ignore_errors=True)
    lscnet("prepare", "--data", data, "--out", shards)
    workdir = setup.folder / "gpu-run"

    def ours() -> Timing:
        shutil.rmtree(workdir, ignore_errors=True)
        return lscnet("train", "--data", shards, "--workdir", workdir, *flags)

    ours()
    steps = json.loads((workdir / "folds/fold1/outcome.json").read_text())["facts"]["steps"]
    modes = (*_CPU_MODES, "CUDA graphs") if on_gpu else _CPU_MODES[1:2]
    contenders = {OURS: ours} | _torch("cross_validate", settings, 5, steps, modes=modes)
    where = "the GPU" if on_gpu else "the CPU, as no GPU was found"
    yield race(f"LSCNet-19, 5 folds of {steps} steps, on {where}", contenders, setup.repeats)
