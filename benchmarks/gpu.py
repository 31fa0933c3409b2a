"""Training on a GPU: our folds in turn and side by side, beside PyTorch with CUDA graphs."""

import sys

from benchmarks.audio import class_folders
from benchmarks.measure import OURS, Setup, race, warmed_up, whole_process
from benchmarks.stages import MODELS, Cases, training_calls

_FOLDS = 5
_SIDE_BY_SIDE = f"{OURS}, side by side"
_MODES = ("autocast", "autocast, CUDA graph", "autocast, compiled, CUDA graph")
_PROBE = "import jax, torch; print(jax.default_backend(), torch.cuda.is_available())"


def gpu(setup: Setup) -> Cases:
    # Asked in another process, so that this one holds nothing on the card.
    if whole_process("-c", _PROBE).output.split()[-2:] != ["gpu", "True"]:
        sys.exit("error: this stage needs a GPU, and the CUDA builds of both JAX and PyTorch.")
    data, steps = class_folders(setup.folder, 400, 5), 32 * _FOLDS * setup.count(4)
    calls = {}
    for model, settings in MODELS.items():
        together = ("ours.train", settings | {"runtime.side_by_side": _FOLDS}, data, steps)
        own = training_calls(settings, data, steps, _MODES, "cuda") | {_SIDE_BY_SIDE: together}
        calls |= {(model, name): each for name, each in own.items()}
    with warmed_up(calls) as everyone:
        for model in MODELS:
            contenders = {name: each for (of, name), each in everyone.items() if of == model}
            yield race(model, contenders, setup.repeats, [_SIDE_BY_SIDE], steps=steps)
