"""Sounds, small settings and child processes for the tests."""

import contextlib
import csv
import io
import os
import re
import shlex
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from lscnet_jax import cli
from lscnet_jax.config import Config
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.families import initial_variables
from lscnet_jax.store.bundle import Card, History, Member, TrainedModel, write_bundle
from lscnet_jax.system.files import as_path
from lscnet_jax.tasks.decision import DecisionRule

RATE = 8000
CLASSES = ["clicks", "hiss", "tone"]
SETTINGS = {
    "features.inputs": "mel",
    "features.sample_rate_hz": RATE,
    "features.window_samples": 256,
    "features.hop_samples": 128,
    "features.bands": 16,
    "features.harmonic_length": 5,
    "features.percussive_length": 5,
    "model.depth": 13,
    "model.width": 0.125,
    "train.window_frames": 16,
    "train.batch_size": 8,
    "train.epochs": 5,
    "train.learning_rate": 0.02,
}
TINY = Config().override(SETTINGS)
FLAGS = [f"--config.{name}={value}" for name, value in SETTINGS.items()]


def sound(label, seed=0, seconds=0.5, rate=RATE):
    rng = np.random.default_rng([CLASSES.index(label), seed])
    t = np.arange(round(seconds * rate)) / rate
    signal = {
        "tone": lambda: np.sin(2 * np.pi * rng.uniform(400, 1200) * t),
        "hiss": lambda: rng.normal(0, 0.3, len(t)),
        "clicks": lambda: rng.normal(0, 0.5, len(t)) * ((t * rng.uniform(9, 13)) % 1 < 0.08),
    }[label]()
    return (0.4 * signal + rng.normal(0, 0.002, len(t))).astype(np.float32)


def write(path, samples, rate=RATE, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return Path(path)


def write_classes(folder, count=15, first_seed=0):
    for label in CLASSES:
        for seed in range(first_seed, first_seed + count):
            write(folder / label / f"{label}{seed:02}.wav", sound(label, seed))
    return folder


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def probabilities(workdir):
    rows = read_csv(Path(workdir) / "predictions.csv")
    return np.array([[float(v) for k, v in row.items() if k.startswith("p(")] for row in rows])


def flip_bit(path, at=0.5):
    content = bytearray(Path(path).read_bytes())
    content[int(len(content) * at)] ^= 1
    Path(path).write_bytes(content)


def snapshot(folder):
    """The content of every file below a folder, except locks."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path): path.read_bytes() for path in files if not path.name.endswith(".lock")}


def untrained(folder, config, classes=CLASSES):
    """Write a bundle of random weights."""
    blueprint = Blueprint(config.features, config.model, 15, len(classes))
    variables = initial_variables(blueprint, np.random.default_rng(0))
    variables["normalisation"]["scale"] = 60 * variables["normalisation"]["scale"]
    rule = DecisionRule.untuned("single", classes, blueprint.window_s, blueprint.ignores_gain)
    members, rule = [Member(History("random"), variables)], replace(rule, temperature=1.5)
    write_bundle(as_path(folder), TrainedModel(blueprint, classes, members, rule, Card("none")))
    return folder


def manual_text(page):
    return (Path(__file__).parents[1] / "docs" / f"{page}.md").read_text()


def manual_commands(page):
    """The arguments of each `lscnet` line of a page, with training made small."""
    lines = re.findall(r"^lscnet (.*)", manual_text(page).replace("\\\n", ""), re.M)
    commands = [shlex.split(line, comments=True) for line in lines]
    return [[name, *(FLAGS if name == "train" else []), *rest] for name, *rest in commands]


def run_command(arguments):
    """What a command that succeeds prints."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert cli.run(list(map(str, arguments))) == 0
    return output.getvalue()


def launch(*arguments, devices=4, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "lscnet_jax", *map(str, arguments)],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    """A child's output and messages, once it has exited with `status`."""
    try:
        out, err = process.communicate(timeout=280)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.005)


def has_checkpoint(workdir, fold="fold1"):
    return any(p.name.isdigit() for p in Path(workdir).glob(f"folds/{fold}/checkpoints/*"))
