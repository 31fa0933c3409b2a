"""One model in training: its state on the host, its curves, its checkpoints and its outcome."""

import math

import jax
import numpy as np

from lscnet_jax.errors import LscnetError
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.models import families
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.checkpoints import Checkpoint
from lscnet_jax.store.curves import write_curves
from lscnet_jax.store.run import Run, Split
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.progress import log
from lscnet_jax.training.finished import (
    checkpoints_of,
    facts_of,
    over_shards,
    score_folds,
    write_outcome,
)
from lscnet_jax.training.sampler import Sampler
from lscnet_jax.training.step import State, StepPlan
from lscnet_jax.training.survey import Survey
from lscnet_jax.training.vectors import Vectors

_VALIDATIONS = 10


class DivergedError(LscnetError):
    """The loss or the weights stopped being finite numbers."""


class Fold:
    def __init__(
        self,
        run: Run,
        split: Split,
        shards: Shards,
        survey: Survey,
        plan: StepPlan,
        start: Variables | None,
    ) -> None:
        self.run, self.split, self._shards, self._plan = run, split, shards, plan
        self.sampler = Sampler(run, split, survey)
        self._checkpoints = checkpoints_of(run, split)
        self.state = plan.initial_state(self._initial_variables(survey, start))
        self.step = self._saved_step = 0
        self.seconds = 0.0
        self._sums = np.zeros((run.config.train.epochs, 2))
        self._validation = np.full(run.config.train.epochs, np.nan)
        self._resume()

    def _initial_variables(self, survey: Survey, start: Variables | None) -> Variables:
        blueprint = self._plan.blueprint
        fresh = families.initial_variables(blueprint, self.sampler.rng("weights"))
        if start and blueprint.model.is_pretrained:  # Its head is fitted already.
            return start
        if start:  # Everything but the head, and with the normalisation that it learned under.
            return start | {"params": start["params"] | {"head": fresh["params"]["head"]}}
        statistics = survey.statistics(self.sampler.clips)
        return fresh | {"normalisation": families.network_of(blueprint).normalisation(statistics)}

    def _checkpoint(self) -> Checkpoint:
        optimiser, seconds = jax.tree.leaves(self.state.optimiser), np.array(self.seconds)
        return Checkpoint(
            list(self.state.vectors), optimiser, self._sums, self._validation, seconds
        )

    def _resume(self) -> None:
        found = hosts.on_primary(self._checkpoints.restore_newest)
        if not (step := hosts.exchange(found[0] if found else 0)[0]):
            return
        saved = hosts.from_primary(found[1] if found else self._checkpoint())
        fresh, structure = jax.tree.flatten(self.state.optimiser)
        leaves = [
            np.asarray(leaf, like.dtype).reshape(like.shape)
            for leaf, like in zip(saved.optimiser, fresh, strict=True)
        ]
        self.state = State(Vectors(*saved.vectors), structure.unflatten(leaves))
        self._sums, self._validation = np.array(saved.sums), np.array(saved.validation)
        self.seconds, self.step, self._saved_step = float(saved.seconds), step, step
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

    def _variables(self) -> Variables:
        return self.state.vectors.variables(self._plan.shapes)

    def validate(self) -> None:
        """Score the inner fold, for the curves. It picks nothing: the last epoch is always kept."""
        if self.split.validation:
            map_clips = over_shards(self.run, self._shards, self._variables())
            pooled = score_folds(self.run, map_clips, self.split.validation).pooled
            accuracy = OutOfFold.on_scored_folds(self.run, [self.split], [pooled]).accuracy()
            self._validation[self.step // self.sampler.steps_per_epoch - 1] = accuracy

    def _curves(self) -> dict[str, list[float]]:
        loss, accuracy = (self._sums / self.sampler.steps_per_epoch).T.tolist()
        curves = {"train/loss": loss, "train/accuracy": accuracy}
        if self.split.validation:
            curves["validation/accuracy"] = self._validation.tolist()
        return curves

    def _write(self) -> None:
        per_epoch = self.sampler.steps_per_epoch
        if epochs := range(self._saved_step // per_epoch, self.step // per_epoch):
            write_curves(self.run.folder / "tensorboard" / self.split.name, self._curves(), epochs)
        self._checkpoints.save(self.step, self._checkpoint())

    def save(self) -> None:
        if self.step == self._saved_step:
            return
        if not all(np.isfinite(vector).all() for vector in self.state.vectors):
            raise self._diverged(self.step)
        hosts.on_primary(self._write)
        self._saved_step = self.step

    def finish(self, streamed: bool) -> None:
        """Save the last step, score the test fold with it, and mark the model finished."""
        self.validate()
        self.save()
        run, variables = self.run, self._variables()
        facts = facts_of(
            run, self._plan.precision, streamed, self.step, self.seconds, self._curves()
        )
        write_outcome(run, self.split, variables, facts, over_shards(run, self._shards, variables))
