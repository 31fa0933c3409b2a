"""Kill a run at seeded random moments, and check that it ends as an unbroken run does.

python -m benchmarks.kills [KILLS] [TRAIN FLAGS...]
"""

import contextlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_SMALL = ["--config.model.width=0.25", "--config.model.depth=13", "--config.train.epochs=30"]


def _train(folder: Path, name: str, flags: list[str], seconds: float | None = None) -> None:
    """Each run has its own shards, so that kills also land in `prepare`."""
    if not (cache := folder / f"{name}-cache").exists():
        cache.mkdir()
        (cache / "compiled").symlink_to(folder / "compiled")
    command = [sys.executable, "-m", "lscnet_jax", "train", "--quiet", *flags]
    command += ["--workdir", str(folder / name), "--cache", str(cache)]
    command += ["--config.runtime.checkpoint_seconds=0.3"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=seconds)


def _progress(workdir: Path) -> str:
    folds = sorted(workdir.glob("folds/*"))
    return " ".join(
        f"{f.name}:{sorted(p.name for p in f.glob('checkpoints/*'))}" for f in folds[-1:]
    )


def main(kills: int, flags: list[str]) -> int:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        (compiled := Path(scratch, "compiled")).mkdir()
        folder = compiled.parent
        _train(folder, "unbroken", flags)
        start = time.monotonic()
        _train(folder, "timed", flags)
        whole = time.monotonic() - start

        made, rounds = 0, 0
        while made < kills:  # A run that ends before its kill is checked, and another begins.
            name, rounds = f"killed{rounds}", rounds + 1
            while made < kills:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    _train(folder, name, flags, seconds := rng.uniform(0.3, whole / 3))
                    break
                made += 1
                print(f"kill {made} after {seconds:.2f} s", _progress(folder / name) or "in set-up")
            _train(folder, name, flags)
            for path in [
                Path("predictions.csv"),
                *(
                    p.relative_to(folder / "unbroken")
                    for p in folder.glob("unbroken/folds/*/*.safetensors")
                ),
            ]:
                if (folder / name / path).read_bytes() != (folder / "unbroken" / path).read_bytes():
                    print(f"{path} differs")
                    return 1
    print(f"After {kills} kills, predictions and weights are bit for bit those of an unbroken run.")
    return 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:] or _SMALL))
