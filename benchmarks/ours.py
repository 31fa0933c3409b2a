"""Our side of the stages that are timed inside a process."""

import tempfile
from collections.abc import Sequence

import numpy as np

import lscnet_jax
from benchmarks.measure import fastest
from lscnet_jax.config import Config
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.store.bundle import Card, History, Member, TrainedModel, write_bundle
from lscnet_jax.store.run import Run
from lscnet_jax.system.files import as_path
from lscnet_jax.tasks.decision import DecisionRule


def separate(shape: Sequence[int], length: int) -> float:
    """From a NumPy array to NumPy arrays."""
    from benchmarks.librosa_peer import parts, spectrograms

    batch = spectrograms(shape)

    def work() -> list[np.ndarray]:
        found = lscnet_jax.separate(batch, harmonic_length=length, percussive_length=length)
        return [np.asarray(part) for part in found]

    np.testing.assert_allclose(work()[0][0], parts(batch[0], length, "2-D")[0], rtol=1e-4)
    return fastest(work, 10)


def train(settings: dict[str, object], data: str, steps: int) -> float:
    """The real loop: sampling, augmentation, the step, and the progress bar."""
    from lscnet_jax.training.loop import Trainer

    config = Config().override(settings | {"train.epochs": 10_000})
    shards = lscnet_jax.prepare(data, config)
    with tempfile.TemporaryDirectory() as folder:
        run = Run.on(shards, config, folder)
        trainer = Trainer(run, shards)
        fold = trainer.fold(run.split("1"))

        def work() -> None:
            fold.step = fold.sampler.steps - steps
            trainer.advance([fold], 1, [])

        return fastest(work, 2)


def untrained(config: Config) -> TrainedModel:
    from lscnet_jax.models.families import initial_variables

    classes = list("abcdefghij")
    blueprint = Blueprint(config.features, config.model, config.train.window_frames, len(classes))
    member = Member(History("untrained"), initial_variables(blueprint, np.random.default_rng(0)))
    rule = DecisionRule.untuned("single", classes, blueprint.window_s, blueprint.ignores_gain)
    return TrainedModel(blueprint, classes, [member], rule, Card("nothing"))


def evaluate(settings: dict[str, object], data: str) -> float:
    """From shards on disk, with their CRCs checked."""
    from lscnet_jax.inference.scoring import Scorer

    config = Config().override(settings)
    shards, model = lscnet_jax.prepare(data, config), untrained(config)
    scorer, clips = (
        Scorer(model.blueprint, [model.members[0].variables]),
        np.arange(len(shards.catalog.entries)),
    )
    return fastest(lambda: scorer.score_shards(shards, clips, model.rule), 2)


def write_model(settings: dict[str, object], out: str) -> None:
    write_bundle(as_path(out), untrained(Config().override(settings)))
