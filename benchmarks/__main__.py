"""python -m benchmarks [STAGE...] [--json]"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from benchmarks import accuracy, budgets, gpu, jobs, stages
from benchmarks.measure import Setup, hardware
from lscnet_jax.reporting.tables import Table

_USUAL = [stages.separate, stages.prepare, stages.train, stages.evaluate, stages.predict]
_OTHERS = [
    stages.embed,
    accuracy.accuracy,
    gpu.gpu,
    jobs.jobs,
    budgets.startup,
    budgets.timeline,
    budgets.scale,
]
_STAGES = {stage.__name__: stage for stage in (*_USUAL, *_OTHERS)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "stages", nargs="*", help=f"of {', '.join(_STAGES)} (default: the first five)"
    )
    parser.add_argument("--json", action="store_true", help="print an object keyed by stage")
    parser.add_argument("--scale", type=float, default=1, help="multiply the amount of work")
    parser.add_argument("--repeats", type=int, default=2, help="turns each; the best counts")
    parser.add_argument("--folder", type=Path, help="keep the made audio and caches here")
    parser.add_argument("--esc50", type=Path, help="for `accuracy`, which runs a seed a repeat")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(_STAGES):
        parser.error(f"there is no stage {unknown.pop()}")

    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(
            (arguments.folder or Path(scratch)).resolve(),
            arguments.scale,
            arguments.repeats,
            arguments.esc50 and arguments.esc50.resolve(),
        )
        setup.folder.mkdir(parents=True, exist_ok=True)
        os.environ["LSCNET_CACHE"] = str(setup.folder / "cache")
        machine = hardware()
        for name in arguments.stages or [stage.__name__ for stage in _USUAL]:
            cases = list(_STAGES[name](setup))
            # A stage's own figures are those of its worst case.
            worst = min(cases, key=lambda case: case.get("ratio", -case["seconds"]))
            results[name] = {**worst, "cases": cases, "hardware": machine}

    rows = [
        [
            name,
            case["case"],
            f"{case['seconds']:.3g}",
            f"{case['peak_mb']:.0f}",
            case.get("peer", ""),
            f"{case['ratio']:.2f}" if "ratio" in case else "",
        ]
        for name, stage in results.items()
        for case in stage["cases"]
    ]
    table = Table(["Stage", "Case", "Seconds", "Peak MB", "Peer", "Ratio"], rows)
    print(json.dumps(results, indent=2) if arguments.json else table.text())


if __name__ == "__main__":
    main()
