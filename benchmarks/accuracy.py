"""Time to an accuracy: whole processes, from ESC-50's WAV files to 80% on its first fold."""

import functools
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import OURS, Setup, Timing, call, has_bfloat16, lscnet
from benchmarks.stages import Cases

_TARGET, _FOLD = 0.8, "1"
_BATCH_SIZE = 20  # So short a run gains from twice the steps.
_EPOCHS = {"adam": (13, 15, 18, 24, 40), "muon": (6, 7, 8, 10, 16)}
"""What either side tries in turn, until the mean over seeds reaches the target."""
_PEERS_MODE = "autocast, compiled" if has_bfloat16() else "float32"
Settings = dict[str, Any]


class Reached(NamedTuple):
    epochs: int
    accuracies: list[float]
    seconds: float
    """The mean over seeds."""
    peak_mb: float


def _ours(data: Path, settings: Settings) -> tuple[float, Timing]:
    """With an empty cache, so that preparing and compiling count."""
    flags = [f"--config.{name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as folder:
        places = ["--workdir", f"{folder}/run", "--cache", f"{folder}/cache"]
        timing = lscnet("train", "--data", data, "--folds", _FOLD, *places, *flags)
        return json.loads(Path(folder, "run/results.json").read_text())["accuracy"], timing


def _peers(data: Path, settings: Settings) -> tuple[float, Timing]:
    timing = call("torch_recipe.print_accuracy", settings, data, _FOLD, _PEERS_MODE)
    return float(timing.output.split()[-2]), timing


def _reach(
    name: str, run: Callable[[Settings], tuple[float, Timing]], optimiser: str, seeds: int
) -> Reached:
    for epochs in _EPOCHS[optimiser]:
        settings = {
            "train.optimizer": optimiser,
            "train.epochs": epochs,
            "train.batch_size": _BATCH_SIZE,
        }
        runs = [run(settings | {"train.seed": seed}) for seed in range(seeds)]
        reached = Reached(
            epochs,
            [accuracy for accuracy, _ in runs],
            statistics.mean(timing.seconds for _, timing in runs),
            max(timing.peak_mb for _, timing in runs),
        )
        print(f"{name}, {optimiser}: {reached}", file=sys.stderr)
        if statistics.mean(reached.accuracies) >= _TARGET:
            return reached
    sys.exit(f"error: {name} did not reach {_TARGET:.0%} with {optimiser}.")


def accuracy(setup: Setup) -> Cases:
    """Ours has Muon. The stage's own ratio is to the peer with the same optimiser."""
    if not setup.esc50:
        sys.exit("error: this stage needs --esc50, the folder of that release.")
    ours = _reach(OURS, functools.partial(_ours, setup.esc50), "muon", setup.repeats)
    for optimiser in ("muon", "adam"):
        peer = _reach("PyTorch", functools.partial(_peers, setup.esc50), optimiser, setup.repeats)
        yield ours._asdict() | {
            "case": f"{_TARGET:.0%} on ESC-50's fold {_FOLD}, the peer with {optimiser}",
            "ratio": peer.seconds / ours.seconds,
            "peer": f"librosa and PyTorch {_PEERS_MODE}",
            **{f"peer_{name}": value for name, value in peer._asdict().items()},
        }
