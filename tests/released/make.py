"""Write what a release stores, with its answers, into one archive that later releases must open.

Run it from an empty folder, with the release's own code on the path:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/released/make.py tests/released/version1.tar.xz
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import lscnet_jax
from lscnet_jax.training.fold import Fold
from tests.support import CLASSES, SETTINGS, sound, write

STUDY = {"variants": {"slow": {"train.learning_rate": 0.005}, "fast": {}}, "noise_snr_db": [10]}
INTERRUPTED_AT_STEP = 32


def write_audio():
    """Names and copies that a later release may tie together, and so put in other folds."""
    for label in CLASSES:
        for seed in range(8):
            write(f"sounds/{label}/{label}_rec{seed // 2}_part{seed % 2}.wav", sound(label, seed))
        write(f"sounds/{label}/quieter.wav", sound(label, 0) / 4)
        write(f"new/{label}/short.wav", sound(label, 50, seconds=0.1))
        write(f"new/{label}/quiet.wav", sound(label, 51) / 30)
        write(f"new/{label}/fast.wav", sound(label, 52, seconds=1, rate=22050), 22050)


def interrupt_a_run():
    record = Fold.record

    def failing(fold, scores):
        if fold.step >= INTERRUPTED_AT_STEP:
            raise KeyboardInterrupt
        return record(fold, scores)

    Fold.record = failing
    try:
        lscnet_jax.train("sounds", SETTINGS | {"runtime.checkpoint_seconds": 0}, folds=[1])
    except KeyboardInterrupt:
        Fold.record = record


def predictions(model):
    return {each.path: each.probabilities for each in lscnet_jax.predict("new", model)}


def main(archive):
    write_audio()
    lscnet_jax.prepare("sounds", SETTINGS, out="shards")
    finished = lscnet_jax.train("sounds", SETTINGS, workdir="finished")
    lscnet_jax.export("finished", "bundle", float16=True)
    study = lscnet_jax.ablate(STUDY, "sounds", SETTINGS, workdir="study", folds=[1])
    interrupt_a_run()
    shutil.copytree("finished", "extended")
    lscnet_jax.train("sounds", SETTINGS, workdir="extended", refit=True)
    answers = {
        "settings": SETTINGS,
        "plan": STUDY,
        "interrupted_at_step": INTERRUPTED_AT_STEP,
        "results": finished,
        "study": study,
        "other_data": lscnet_jax.evaluate("bundle", "new"),
        "predictions": {name: predictions(name) for name in ("finished", "extended", "bundle")},
        "embeddings": lscnet_jax.Classifier.load("bundle").embed("new").vectors.tolist(),
    }
    Path("answers.json").write_text(json.dumps(answers))
    with tarfile.open(archive, "w:xz") as tar:
        for name in ("sounds", "new", "shards", "finished", "runs", "study", "bundle"):
            tar.add(name)
        tar.add("answers.json")


if __name__ == "__main__":
    main(sys.argv[1])
