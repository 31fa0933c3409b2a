"""Our side of the stages that are timed inside a process."""

import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np

import lscnet_jax
from benchmarks.measure import fastest
from lscnet_jax.config import Config
from lscnet_jax.store.bundle import Member, TrainedModel, write_bundle
from lscnet_jax.store.files import as_path


def separate(shape: Sequence[int], length: int) -> float:
    """From a NumPy array to NumPy arrays."""
    from benchmarks.librosa_peer import parts, spectrograms

    batch = spectrograms(shape)

    def work() -> list[np.ndarray]:
        found = lscnet_jax.separate(batch, harmonic_length=length, percussive_length=length)
        return [np.asarray(part) for part in found]

    np.testing.assert_allclose(work()[0][0], parts(batch[0], length, "2-D")[0], rtol=1e-4)
    return fastest(work, 10)


def train(settings: dict[str, Any], data: str, steps: int) -> float:
    """The real loop: sampling, augmentation, the step, and the progress bar."""
    from lscnet_jax.training.loop import Trainer
    from lscnet_jax.workflows.train import new_run

    config = Config().override(settings | {"train.epochs": 10_000})
    shards = lscnet_jax.prepare(data, config)
    with tempfile.TemporaryDirectory() as folder:
        run = new_run(folder, config, shards)
        trainer = Trainer(run, shards)
        fold = trainer.fold(run.split("1"))

        def work() -> None:
            fold.step = fold.sampler.steps - steps
            trainer.advance([fold], 1, [])

        return fastest(work, 2)


def untrained(config: Config) -> Any:
    from lscnet_jax.models.networks import Network
    from lscnet_jax.variables import initial_values, shapes_of

    shapes = shapes_of(Network(config.model, 10), len(config.features.inputs))
    return initial_values(shapes, np.random.default_rng(0))


def evaluate(settings: dict[str, Any], data: str) -> float:
    """From shards on disk, with their CRCs checked."""
    from lscnet_jax.scoring import Scorer

    config = Config().override(settings)
    shards = lscnet_jax.prepare(data, config)
    scorer = Scorer(_untrained_model(config, shards.catalog.classes))
    return fastest(lambda: scorer.score_shards(shards, np.arange(len(shards.catalog.entries))), 2)


def _untrained_model(config: Config, classes: list[str]) -> TrainedModel:
    members = [Member("untrained", untrained(config), frozenset())]
    window = config.train.window_frames
    return TrainedModel(config.features, config.model, window, classes, members, 1, {})


def write_model(settings: dict[str, Any], out: str) -> None:
    write_bundle(as_path(out), _untrained_model(Config().override(settings), list("abcdefghij")))
