"""The stages that have a peer. Each yields its cases."""

import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.audio import class_folders
from benchmarks.measure import (
    OURS,
    Contender,
    Setup,
    Timing,
    call,
    has_bfloat16,
    lscnet,
    race,
    warmed_up,
)
from lscnet_jax.config import Config
from lscnet_jax.system.workers import cores

Cases = Iterator[dict[str, Any]]
_FRAMES = int(5 / Config().features.frame_seconds) + 1  # Of a five-second clip.
QUICK = ("--config", "quick")
"""The peers' settings. Otherwise ours would choose others for this audio."""
_ONNX = "ONNX Runtime"
MODELS = {
    "quick": {},
    "LSCNet-19": {"model.width": 1.0, "model.tail_width": 1.0, "model.head_bands": 1},
}
# Compiled float32 trains more slowly than eager float32, and takes minutes to compile.
CPU_MODES = ("float32", "autocast", "autocast, compiled") if has_bfloat16() else ("float32",)


def _macs(config: Config) -> int:
    from lscnet_jax.models.blueprint import Blueprint
    from lscnet_jax.models.families import count_macs

    return count_macs(Blueprint(config.features, config.model, config.train.window_frames, 10))


def torch_modes(
    function: str, *arguments: Any, modes: tuple[str, ...] = CPU_MODES
) -> dict[str, Contender]:
    return {
        f"PyTorch {mode}": functools.partial(call, f"torch_peer.{function}", *arguments, mode)
        for mode in modes
    }


def _lscnet_as_onnx(setup: Setup, name: str) -> Path:
    if not (path := setup.folder / f"{name}.onnx").exists():
        call("torch_peer.write_lscnet", MODELS[name], path)
    return path


def separate(setup: Setup) -> Cases:
    for frames, bins, clips, length in ((216, 64, 64, 17), (216, 513, 8, 31), (1291, 80, 8, 17)):
        shape = (setup.count(clips / 2) * cores(), frames, bins)
        contenders = {OURS: functools.partial(call, "ours.separate", shape, length)} | {
            f"SciPy {median}": functools.partial(
                call, "librosa_peer.separate", shape, length, median
            )
            for median in ("2-D", "1-D")
        }
        case = f"{' x '.join(map(str, shape))}, length {length}"
        yield race(case, contenders, setup.repeats, ["SciPy 1-D"])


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
        OURS: functools.partial(lscnet, "prepare", "--data", data, "--out", out, *QUICK, *flags)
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
    for bands, length in ((64, 17), (128, 31)):
        yield _prepare_case(setup, setup.count(2000), 5, bands, length)


def training_calls(
    settings: dict[str, Any], data: Path, steps: int, modes: tuple[str, ...], device: str
) -> dict[str, tuple[Any, ...]]:
    return {OURS: ("ours.train", settings, data, steps)} | {
        f"PyTorch {mode}": ("torch_peer.train", settings, steps, mode, device) for mode in modes
    }


def train(setup: Setup) -> Cases:
    data, steps = class_folders(setup.folder, 200, 5), 8 * setup.count(5)
    for name, settings in MODELS.items():
        config = Config().override(settings)
        crops = steps * config.train.batch_size
        work = {"crops": crops, "gflop": 6e-9 * crops * _macs(config)}
        with warmed_up(training_calls(settings, data, steps, CPU_MODES, "cpu")) as contenders:
            yield race(name, contenders, setup.repeats + 1, **work)


def evaluate(setup: Setup) -> Cases:
    from lscnet_jax.features.windows import window_count

    data = class_folders(setup.folder, clips := 10 * setup.count(20), 5)
    lscnet("prepare", "--data", data, *QUICK, "--out", shards := setup.folder / f"shards-{clips}")
    for name, settings in MODELS.items():
        onnx = _lscnet_as_onnx(setup, name)
        contenders = {
            OURS: functools.partial(call, "ours.evaluate", settings, shards),
            _ONNX: functools.partial(call, "onnx_peer.evaluate", settings, shards, onnx),
            **torch_modes("evaluate", settings, shards),
        }
        config = Config().override(settings)
        windows = clips * window_count(_FRAMES, config.train.window_frames)
        work = {"clips": clips, "gflop": 2e-9 * windows * _macs(config)}
        yield race(name, contenders, setup.repeats, **work)


def predict(setup: Setup) -> Cases:
    """Whole processes, with librosa's features for the peers.

    In float32, PyTorch is far behind ONNX Runtime here, and compiling would not pay it back.
    """
    data = class_folders(setup.folder, clips := setup.count(1000), 5)
    for name, settings in MODELS.items():
        model, onnx = Path(tempfile.mkdtemp(dir=setup.folder)), _lscnet_as_onnx(setup, name)
        call("ours.write_model", settings, model)
        contenders = {
            OURS: functools.partial(lscnet, "predict", data, "--model", model),
            _ONNX: functools.partial(call, "onnx_peer.predict", settings, data, onnx),
            **torch_modes("predict", settings, data, modes=("autocast",) if has_bfloat16() else ()),
        }
        yield race(f"{clips} files of 5 s, {name}", contenders, setup.repeats)


def embed(setup: Setup) -> Cases:
    """EfficientAT with random weights, on the spectrograms of five-second clips."""
    shape = [16 * setup.count(8), 500, 128, 1]
    for name, width in (("mn04", 0.4), ("mn10", 1.0)):
        call("torch_peer.write_efficientat", width, shape, onnx := setup.folder / f"{name}.onnx")
        contenders = {
            OURS: functools.partial(call, "ours.embed", width, shape),
            _ONNX: functools.partial(call, "onnx_peer.embed", shape, onnx),
            **torch_modes("embed", width, shape),
        }
        yield race(name, contenders, setup.repeats, clips=shape[0])
