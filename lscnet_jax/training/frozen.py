"""The frozen start: a new head for each fold, fitted to embeddings that are computed once."""

import functools
import time

import numpy as np

from lscnet_jax.errors import ConfigError
from lscnet_jax.models import families
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.run import Run, Split
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.tasks.window_scores import WindowScores
from lscnet_jax.training.embedded import Augmented, Embedder
from lscnet_jax.training.finished import facts_of, write_outcome
from lscnet_jax.training.heads import ROUND_STEPS, Table, fit_head
from lscnet_jax.training.sampler import seeded_rng
from lscnet_jax.training.survey import Survey

_AUGMENTED_WEIGHT = 0.2  # Of all augmented examples, over that of the clips as they are.


class FrozenStart:
    def __init__(self, run: Run, shards: Shards, survey: Survey, start: Variables) -> None:
        self._run, self._survey, makers = run, survey, start["params"]
        self._body = {name: makers[name] for name in ("body", "hidden")}
        self._body["tags"] = makers.get("tags", makers["head"])
        size, classes = families.embedding_size(run.blueprint), len(run.catalog.classes)
        self._blank = {
            "kernel": np.zeros((size, classes), np.float32),
            "bias": np.full(classes, run.blueprint.initial_bias, np.float32),
        }
        unchanged = self._variables(self._blank, np.zeros(size), 1.0)
        self._embedder = Embedder(run, shards, survey, unchanged)

    def _variables(self, head: Variables, mean: np.ndarray, scale: float) -> Variables:
        normalisation = {"mean": mean.astype(np.float32), "scale": np.array([scale], np.float32)}
        return {
            "params": self._body | {"head": head},
            "batch_stats": {},
            "normalisation": normalisation,
        }

    @functools.cached_property
    def _windows(self) -> list[WindowScores]:
        return self._embedder.windows()

    @functools.cached_property
    def _augmented(self) -> Augmented | None:
        return self._embedder.augmented()

    def _own_windows(self, clips: np.ndarray) -> Table:
        """The training clips as they are, each window weighing as it does in its clip's score."""
        run, catalog, first = self._run, self._run.catalog, self._survey.first_window
        salience, counts = np.diff(self._survey.salience, prepend=0), np.diff(first)[clips]
        weights = np.concatenate([salience[first[clip] : first[clip + 1]] for clip in clips])
        if run.config.train.balance_classes:
            labels = catalog.label_numbers[clips, 0] + 1
            weights /= np.repeat(np.bincount(labels)[labels], counts)
        targets = np.repeat(catalog.truth(clips), counts, axis=0).astype(np.float32)
        embeddings = np.concatenate([self._windows[clip].embeddings[:, 0] for clip in clips])
        return Table(embeddings, targets, np.maximum(weights, 0) * len(clips) / weights.sum())

    def _table(self, split: Split) -> Table:
        clips, tables = self._run.catalog.in_folds(split.train), []
        is_timed = self._run.blueprint.is_timed
        if self._augmented:
            is_ours = np.isin(self._augmented.clips, clips).all(axis=1)
            embeddings, targets, _ = (each[is_ours] for each in self._augmented)
            weight = 1.0 if is_timed else _AUGMENTED_WEIGHT * len(clips) / max(len(targets), 1)
            tables.append(Table(embeddings, targets, np.full(len(targets), weight)))
        if not is_timed:  # A timed network learns from scenes alone.
            tables.append(self._own_windows(clips))
        if not sum(len(each.weights) for each in tables):
            raise ConfigError(
                f"No embedded example is of {split.name}'s training clips alone. "
                "Raise train.embedded_examples."
            )
        return Table(*map(np.concatenate, zip(*tables, strict=True)))

    def fit(self, split: Split) -> tuple[Variables, np.ndarray]:
        """The network with a fitted head, and the loss and accuracy by round."""
        table, rng = self._table(split), seeded_rng(self._run, split, "head")
        mean = table.embeddings.mean(axis=0)
        scale = max(float((table.embeddings - mean).std()), 1e-6)
        table = table._replace(embeddings=(table.embeddings - mean) / scale)
        head, curves = fit_head(self._blank, table, self._run.task_name, rng)
        return hosts.from_primary(self._variables(head, mean, scale)), curves

    def train(self, split: Split) -> None:
        """Fit the head, score with it, and mark the model finished."""
        windows, _ = self._windows, self._augmented
        began = time.monotonic()
        variables, curves = self.fit(split)
        head, normalisation = variables["params"]["head"], variables["normalisation"]

        def scores_of(clip: int) -> WindowScores:
            embeddings = (windows[clip].embeddings - normalisation["mean"]) / normalisation["scale"]
            logits = (embeddings[:, 0] @ head["kernel"] + head["bias"])[:, None]
            return windows[clip]._replace(
                logits=logits, steps=logits[:, :, None], embeddings=embeddings
            )

        named = {"train/loss": curves[:, 0].tolist(), "train/accuracy": curves[:, 1].tolist()}
        facts = facts_of(
            self._run, "float32", False, len(curves) * ROUND_STEPS, time.monotonic() - began, named
        )
        write_outcome(
            self._run,
            split,
            variables,
            facts,
            lambda finish, clips: [finish(clip, scores_of(clip)) for clip in clips.tolist()],
        )
