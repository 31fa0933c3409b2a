"""Compile each training and scoring step for an H100, without one. It gives no times.

pip install '.[h100]'; python -m benchmarks.h100 [PROGRAM...] [--json]
"""

import argparse
import contextlib
import functools
import json
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

from benchmarks.audio import class_folders
from benchmarks.h100_compiler import absent_h100, cost_of
from lscnet_jax import prepare
from lscnet_jax.config import Config
from lscnet_jax.config.sections import EFFICIENTAT, EFFICIENTAT_FEATURES
from lscnet_jax.inference import scoring
from lscnet_jax.models import families
from lscnet_jax.reporting.tables import Table
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.training.fitting import fitted
from lscnet_jax.training.loop import Trainer
from lscnet_jax.training.sampler import Sampler
from lscnet_jax.training.step import compile_steps
from lscnet_jax.training.survey import survey

_FINE_TUNING = {
    "features": {"inputs": (EFFICIENTAT,), **EFFICIENTAT_FEATURES},
    "model": {"architecture": EFFICIENTAT, "width": 0.4, "tuned_blocks": 3},
}
_RECIPES = {
    "single": ("single", {}),
    "timed": ("multi", {}),
    "pretrained": ("single", _FINE_TUNING),
}
_STEPS_PER_CALL = 32


@functools.cache
def _run_of(recipe: str, folder: Path) -> tuple[Run, Shards]:
    """A run on made audio, with the settings that `train` would choose."""
    task, settings = _RECIPES[recipe]
    config, audio = Config().override(settings), class_folders(folder, 50, 5)
    shards = prepare(audio, config, task=task, cache=folder / "cache")
    config, _ = fitted(config, shards.features, shards.catalog, ())
    return Run.on(shards, config, folder / recipe), shards


def _as_on_a_gpu() -> contextlib.AbstractContextManager[object]:
    """The product picks its kernels and its precision by the default backend."""
    return mock.patch.object(jax, "default_backend", lambda: "gpu")


def _shapes(tree: Any, *leading: int) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*leading, *x.shape), x.dtype), tree)


def _training(run: Run, shards: Shards, devices: Sequence[Any], folds: int) -> Any:
    sampler = Sampler(run, run.split("1"), survey(shards, run.window_frames))
    with _as_on_a_gpu():
        trainer = Trainer(run, shards)
        plan = trainer.plan
        load = trainer.feed.load([sampler] * folds, [range(_STEPS_PER_CALL)] * folds)
        state = plan.initial_state(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), plan.shapes))
        return compile_steps(plan, tuple(devices)).lower(_shapes(state, 1, folds), *_shapes(load))


def _scoring(run: Run, _: Shards, devices: Sequence[Any]) -> Any:
    blueprint = run.blueprint
    window = np.zeros((1, *blueprint.window_shape), np.float32)
    windows = next(scoring._loads([window], *scoring._ACCELERATOR_LOAD)).windows.swapaxes(0, 1)
    inputs = _shapes((windows, np.ones(windows.shape[:2], bool)))
    with _as_on_a_gpu(), mock.patch.object(jax, "local_devices", lambda: devices):
        return scoring._compiled(blueprint).lower(
            _shapes(families.shapes_of(blueprint), 1), *inputs
        )


_STEPS: dict[str, Callable[[Run, Shards, Sequence[Any]], Any]] = {
    "train": functools.partial(_training, folds=1),
    "train-5-folds": functools.partial(_training, folds=5),
    "score": _scoring,
}
_PROGRAMS = [f"{recipe}/{step}" for recipe in _RECIPES for step in _STEPS]


def compiled(program: str, folder: Path, devices: Sequence[Any]) -> Any:
    recipe, step = program.split("/")
    return _STEPS[step](*_run_of(recipe, folder), devices).compile()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.h100")
    parser.add_argument("programs", nargs="*", help=f"of {', '.join(_PROGRAMS)} (default: all)")
    parser.add_argument("--json", action="store_true", help="print an object keyed by program")
    arguments = parser.parse_args()
    if unknown := set(arguments.programs) - set(_PROGRAMS):
        parser.error(f"there is no program {unknown.pop()}")
    try:
        devices = absent_h100()
    except ImportError, NotImplementedError:
        parser.error("this needs the CUDA compiler: pip install '.[h100]'")

    costs, failed = {}, []
    with tempfile.TemporaryDirectory() as folder:
        for program in arguments.programs or _PROGRAMS:
            try:
                costs[program] = cost_of(compiled(program, Path(folder), devices))
                print(f"{program}: {costs[program]}", file=sys.stderr)
            except Exception:  # The other programs are still worth knowing about.
                traceback.print_exc()
                failed.append(program)

    headings = ["Program", "Kernels", "Convolutions", "Of gradients", "Grouped", "MB"]
    rows = [[program, *(f"{each:.0f}" for each in cost)] for program, cost in costs.items()]
    by_name = {program: cost._asdict() for program, cost in costs.items()}
    print(json.dumps(by_name, indent=2) if arguments.json else Table(headings, rows).text())
    if failed:
        print(f"error: did not compile: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
