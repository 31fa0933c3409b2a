"""A whole cross-validation on a GPU: ours in turn and side by side, beside PyTorch."""

import functools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.audio import class_folders
from benchmarks.measure import OURS, ROOT, Setup, Timing, call, lscnet, race

_FOLDS = 5
_SIDE_BY_SIDE = f"{OURS}, side by side"
_GPU_MODES = ("autocast", "autocast, compiled", "autocast, CUDA graphs")


def _is_true(module: str, expression: str) -> bool:
    """Asked in another process, so that this one holds nothing on the card."""
    probe = [sys.executable, "-c", f"import {module}; print({expression})"]
    return subprocess.check_output(probe, text=True).split()[-1] == "True"


def _check_the_gpu() -> None:
    if not _is_true("torch", "torch.cuda.is_available()"):
        raise SystemExit("error: JAX has a GPU and PyTorch has none. Install its CUDA build.")
    checks = [sys.executable, "-m", "pytest", "-q", "-m", "accelerator"]
    environment = os.environ | {"JAX_PLATFORMS": "cuda"}
    subprocess.run(checks, cwd=ROOT, env=environment, stdout=sys.stderr, check=True)


def gpu(setup: Setup) -> Iterator[dict[str, Any]]:
    """The tests that are marked for an accelerator, then the race. Without a GPU, a rehearsal."""
    if on_gpu := _is_true("jax", "jax.default_backend() == 'gpu'"):
        _check_the_gpu()
    data = class_folders(setup.folder, 10 * setup.count(200), 5)
    shards, workdir = setup.folder / "gpu-shards", setup.folder / "gpu-run"
    shutil.rmtree(shards, ignore_errors=True)
    lscnet("prepare", "--data", data, "--out", shards)
    settings = {"model.width": 1.0, "train.epochs": setup.count(40)}

    def ours(at_once: int) -> Timing:
        shutil.rmtree(workdir, ignore_errors=True)
        chosen = settings | {"runtime.side_by_side": at_once}
        flags = [f"--config.{name}={value}" for name, value in chosen.items()]
        return lscnet("train", "--data", shards, "--workdir", workdir, *flags)

    ours(1)
    steps = json.loads((workdir / "folds/fold1/outcome.json").read_text())["facts"]["steps"]
    peer = functools.partial(call, "torch_peer.cross_validate", settings, _FOLDS, steps)
    contenders = {OURS: functools.partial(ours, 1), _SIDE_BY_SIDE: functools.partial(ours, _FOLDS)}
    for mode in _GPU_MODES if on_gpu else ["float32"]:
        contenders[f"PyTorch {mode}"] = functools.partial(peer, mode)
    where = "the GPU" if on_gpu else "the CPU, as no GPU was found"
    case = f"LSCNet-19, {_FOLDS} folds of {steps} steps, on {where}"
    in_turn = race(case, contenders, setup.repeats, [_SIDE_BY_SIDE])
    yield in_turn | {"side_by_side_seconds": in_turn["seconds"] * in_turn["ratios"][_SIDE_BY_SIDE]}
