"""Our side of the stages that are timed inside a process."""

import atexit
import math
import tempfile
from collections.abc import Callable, Sequence

import numpy as np

import lscnet_jax
from benchmarks.measure import fastest
from lscnet_jax.config import Config
from lscnet_jax.config.sections import EFFICIENTAT, EFFICIENTAT_FEATURES, TAGGER
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.variables import Variables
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


def train(settings: dict[str, object], data: str, steps: int) -> Callable[[], None]:
    """The real loop: sampling, augmentation, the step, and the progress bar.

    Folds that run side by side share the steps between them.
    """
    from lscnet_jax.training.loop import Trainer

    config = Config().override(settings | {"train.epochs": 10_000})
    shards, folder = lscnet_jax.prepare(data, config), tempfile.TemporaryDirectory()
    run, at_once = Run.on(shards, config, folder.name), config.runtime.side_by_side or 1
    trainer = Trainer(run, shards)
    folds = [trainer.fold(run.split(name)) for name in run.catalog.folds[:at_once]]

    def work() -> None:
        for fold in folds:
            fold.step = fold.sampler.steps - steps // at_once
        trainer.advance(folds, at_once, [])

    atexit.register(folder.cleanup)
    return work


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
    return fastest(lambda: scorer.score_shards(shards, clips, model.rule), 1)


def write_model(settings: dict[str, object], out: str) -> None:
    write_bundle(as_path(out), untrained(Config().override(settings)))


def random_efficientat(width: float) -> Variables:
    import jax

    from lscnet_jax.models.efficientat.network import EfficientAT

    example, rng = np.zeros((1, 32, 32, 1), np.float32), np.random.default_rng(0)
    shapes = jax.eval_shape(EfficientAT(width).init, jax.random.key(0), example)["params"]

    def draw(like: jax.ShapeDtypeStruct) -> np.ndarray:
        return rng.normal(0, max(math.prod(like.shape[:-1]), 4) ** -0.5, like.shape).astype("f4")

    return jax.tree.map(draw, shapes)


def embed(width: float, shape: list[int]) -> float:
    """Through the scorer that `predict` and the frozen start use, with the tagger's head too."""
    from lscnet_jax.inference.scoring import Scorer
    from lscnet_jax.models.families import shapes_of

    features = {"inputs": EFFICIENTAT, **EFFICIENTAT_FEATURES}
    model = {"architecture": TAGGER, "width": width, "level": "absolute"}
    config = Config().override({"features": features, "model": model})
    blueprint = Blueprint(config.features, config.model, shape[1], 527)
    heads = {
        name: {part: np.zeros(like.shape, like.dtype) for part, like in layer.items()}
        for name, layer in shapes_of(blueprint)["params"].items()
        if name != "body"
    }
    scorer = Scorer(blueprint, [{"params": heads | {"body": random_efficientat(width)}}])
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    return fastest(lambda: list(scorer.run([x], embed=True)), 2)
