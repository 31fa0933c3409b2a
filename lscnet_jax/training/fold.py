"""One model in training: its state on the host, its curves, its checkpoints and its outcome."""

import math
from typing import Any

import numpy as np

from lscnet_jax import hosts, metrics
from lscnet_jax.errors import LscnetError
from lscnet_jax.models.networks import Network
from lscnet_jax.progress import log
from lscnet_jax.scoring import Scorer
from lscnet_jax.store.bundle import Variables
from lscnet_jax.store.checkpoints import Checkpoints
from lscnet_jax.store.curves import write_curves
from lscnet_jax.store.files import DamagedError
from lscnet_jax.store.run import Outcome, Run, Split
from lscnet_jax.store.shards import Shards
from lscnet_jax.training.sampler import Sampler
from lscnet_jax.training.step import State
from lscnet_jax.training.survey import Survey
from lscnet_jax.variables import Tree, initial_values, shapes_of

_VALIDATIONS = 10


class DivergedError(LscnetError):
    """The loss or the weights stopped being finite numbers."""


def checkpoints_of(run: Run, split: Split) -> Checkpoints:
    return Checkpoints(run.folder_of(split) / "checkpoints")


def final_variables(run: Run, split: Split) -> Variables:
    """A finished model's weights, or if those are damaged its last checkpoint's."""
    try:
        return run.weights(split)
    except DamagedError:
        network = Network(run.config.model, len(run.catalog.classes))
        tree = checkpoints_of(run, split).restore(run.facts(split)["steps"])
        return State(**tree["state"]).variables(shapes_of(network, len(run.config.features.inputs)))


def is_done(run: Run, split: Split) -> bool:
    """Whether a model is finished, with sound weights and scores. It needs no checkpoint then."""
    if not run.is_finished(split):
        return False
    try:
        run.weights(split)
        run.outcome(split)
    except DamagedError as error:
        log.warning("%s Mending %s.", error, split.name)
        return False
    return True


def score_folds(run: Run, shards: Shards, variables: Variables, folds: list[str]) -> np.ndarray:
    return Scorer(run.bare_model(variables)).score_shards(shards, run.catalog.in_folds(folds))


def mend(run: Run, split: Split, shards: Shards) -> bool:
    """Score a finished model again from its final weights. False if there are none to be had."""
    try:
        variables = final_variables(run, split) if run.is_finished(split) else None
    except DamagedError:
        variables = None
    if not all(hosts.exchange(variables is not None)) or variables is None:
        return False
    scores = [score_folds(run, shards, variables, own) for own in (split.test, split.validation)]
    with hosts.together():
        if hosts.is_primary():
            run.finish(split, variables, Outcome(scores[0], scores[1], run.facts(split)))
    return True


class Fold:
    def __init__(
        self,
        run: Run,
        split: Split,
        shards: Shards,
        survey: Survey,
        shapes: Tree,
        start: Variables | None,
    ) -> None:
        self.run, self.split, self._shards, self._shapes = run, split, shards, shapes
        self.sampler = Sampler(run, split, survey)
        self._checkpoints = checkpoints_of(run, split)
        variables = initial_values(shapes, self.sampler.rng("weights"))
        variables["normalisation"] = survey.normalisation(self.sampler.clips, run.config.model)
        if start:  # Everything but the head, and with the normalisation that it learned under.
            variables = start | {"params": start["params"] | {"head": variables["params"]["head"]}}
        self.state = State.initial(variables)
        self.step = self._saved_step = 0
        self.seconds = 0.0
        self._sums = np.zeros((run.config.train.epochs, 2))
        self._validation = np.full(run.config.train.epochs, np.nan)
        self._resume()

    def _tree(self) -> Tree:
        return {
            "state": self.state._asdict(),
            "sums": self._sums,
            "validation": self._validation,
            "seconds": np.array(self.seconds),
        }

    def _resume(self) -> None:
        with hosts.together():
            found = self._checkpoints.restore_newest() if hosts.is_primary() else None
        if not (step := hosts.exchange(found[0] if found else 0)[0]):
            return
        tree = hosts.from_primary(found[1] if found else self._tree())
        self.state, self.seconds = State(**tree["state"]), float(tree["seconds"])
        self._sums, self._validation = np.array(tree["sums"]), np.array(tree["validation"])
        self.step = self._saved_step = step
        log.info("Resuming %s at step %d of %d.", self.split.name, step, self.sampler.steps)

    @property
    def steps_left(self) -> int:
        return self.sampler.steps - self.step

    def _diverged(self, step: int) -> DivergedError:
        kept = f"The checkpoint of step {self._saved_step} is kept." if self._saved_step else ""
        return DivergedError(
            f"The loss of {self.split.name} became NaN or infinite at step {step}. Try a lower "
            f"train.learning_rate. {kept}".strip()
        )

    def record(self, scores: np.ndarray) -> bool:
        """Take in the next steps' loss and accuracy. Returns whether validation is due."""
        scores = scores[: self.steps_left]
        steps = self.step + np.arange(len(scores))
        if not np.isfinite(scores).all():
            raise self._diverged(steps[~np.isfinite(scores).all(axis=1)][0] + 1)
        np.add.at(self._sums, steps // self.sampler.steps_per_epoch, scores)
        period = self.sampler.steps_per_epoch * math.ceil(len(self._sums) / _VALIDATIONS)
        before, self.step = self.step, self.step + len(scores)
        return bool(self.split.validation) and self.step // period > before // period

    def _score(self, folds: list[str]) -> np.ndarray:
        return score_folds(self.run, self._shards, self.state.variables(self._shapes), folds)

    def validate(self) -> np.ndarray:
        """Score the inner fold, for the curves. It picks nothing: the last epoch is always kept."""
        catalog, probabilities = self.run.catalog, self._score(self.split.validation)
        if len(probabilities):
            labels = catalog.labels[catalog.in_folds(self.split.validation)]
            hits = metrics.predicted(probabilities, catalog.classes) == labels
            self._validation[self.step // self.sampler.steps_per_epoch - 1] = hits.mean()
        return probabilities

    def _curves(self) -> dict[str, list[float]]:
        loss, accuracy = (self._sums / self.sampler.steps_per_epoch).T.tolist()
        curves = {"train/loss": loss, "train/accuracy": accuracy}
        if self.split.validation:
            curves["validation/accuracy"] = self._validation.tolist()
        return curves

    def save(self) -> None:
        if self.step == self._saved_step:
            return
        if not all(np.isfinite(vector).all() for vector in self.state):
            raise self._diverged(self.step)
        per_epoch = self.sampler.steps_per_epoch
        with hosts.together():
            if hosts.is_primary():
                if epochs := range(self._saved_step // per_epoch, self.step // per_epoch):
                    folder = self.run.folder / "tensorboard" / self.split.name
                    write_curves(folder, self._curves(), epochs)
                self._checkpoints.save(self.step, self._tree())
        self._saved_step = self.step

    def finish(self, facts: dict[str, Any]) -> None:
        """Save the last step, score the test fold with it, and mark the model finished."""
        validation = self.validate()
        self.save()
        test = self._score(self.split.test)
        curves = {k: [None if math.isnan(x) else x for x in v] for k, v in self._curves().items()}
        facts = facts | {"steps": self.step, "seconds": self.seconds, "curves": curves}
        with hosts.together():
            if hosts.is_primary():
                variables = self.state.variables(self._shapes)
                self.run.finish(self.split, variables, Outcome(test, validation, facts))
