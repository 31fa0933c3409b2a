"""A frozen network's embeddings: of every clip's windows, and of augmented examples.

They serve all folds. An example may mix clips of several folds, so each remembers its own.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from lscnet_jax.features.windows import Levels
from lscnet_jax.inference.scoring import Scorer
from lscnet_jax.models.variables import Variables
from lscnet_jax.store.arrays import as_rows, as_tree, read_checked, write_checked
from lscnet_jax.store.run import Run
from lscnet_jax.store.shards import Shards
from lscnet_jax.system import hosts
from lscnet_jax.system.progress import progress
from lscnet_jax.tasks.window_scores import WindowScores
from lscnet_jax.training.augment import Examples, make_batch, margin_frames
from lscnet_jax.training.feed import read_spans
from lscnet_jax.training.sampler import Sampler
from lscnet_jax.training.survey import Survey

FOLDER = "embeddings"
_PART_WINDOWS = 2048  # A killed job loses at most one part.
_BATCHES_AT_ONCE = 4
Arrays = list[tuple[np.ndarray, ...]]


class Augmented(NamedTuple):
    embeddings: np.ndarray
    targets: np.ndarray
    clips: np.ndarray
    """(examples, crops): all that can be heard in each."""


@dataclass(frozen=True)
class Embedder:
    run: Run
    shards: Shards
    survey: Survey
    variables: Variables
    """With a normalisation that changes nothing."""

    @functools.cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.run.blueprint, [self.variables])

    def _kept(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        """What an earlier job left in the work folder, or else computed and left there."""
        found = read_checked(path := self.run.folder / FOLDER / name)
        if all(hosts.exchange(found is not None)) and found is not None:
            return as_rows(found)
        computed = compute()
        hosts.on_primary(lambda: write_checked(path, as_tree(computed)))
        return computed

    def windows(self) -> list[WindowScores]:
        """By clip, with the embeddings in place of logits too."""

        def arrays(_: int, own: WindowScores) -> tuple[np.ndarray, ...]:
            return own.embeddings, own.first_frame, np.array(own.levels)

        firsts, found = self.survey.first_window, []
        cuts = np.flatnonzero(np.diff(firsts[:-1] // _PART_WINDOWS)) + 1
        with progress("embedding", int(firsts[-1]), "window") as bar:
            for number, clips in enumerate(np.split(np.arange(len(firsts) - 1), cuts)):
                embed = functools.partial(
                    self._scorer.map_shards, arrays, self.shards, clips, embed=True
                )
                found += self._kept(f"clips{number}", embed)
                bar.update(int(firsts[clips[-1] + 1] - firsts[clips[0]]))
        return [
            WindowScores(x, x[:, :, None], x, first, Levels(*levels)) for x, first, levels in found
        ]

    @functools.cached_property
    def _augment(self) -> Callable[..., tuple[jax.Array, jax.Array]]:
        run = self.run
        return jax.jit(
            functools.partial(make_batch, run.config.augment, run.blueprint, run.task_name)
        )

    def _embed_batches(self, sampler: Sampler, steps: range) -> Arrays:
        margin = margin_frames(self.run.config.augment, self.run.window_frames)
        span, own_steps, described = self.run.window_frames + 2 * margin, hosts.share(steps), []

        def windows_of(batches: list[Examples]) -> Iterator[np.ndarray]:
            clips, starts = (
                np.stack([each.clip for each in batches]),
                np.stack([each.start for each in batches]),
            )
            for each, tape in zip(
                batches, read_spans(self.shards, clips, starts - margin, span), strict=True
            ):
                offset = span * np.arange(each.clip.size, dtype=np.int32).reshape(each.clip.shape)
                placed = each._replace(start=np.full_like(offset, margin))
                x, targets = self._augment(tape, offset, np.full_like(offset, span), placed)
                described.append((np.asarray(targets), each.heard_clips))
                yield np.asarray(x)

        groups = (
            own_steps[i : i + _BATCHES_AT_ONCE] for i in range(0, len(own_steps), _BATCHES_AT_ONCE)
        )
        windows = (x for group in groups for x in windows_of([*map(sampler.examples, group)]))
        rows = [
            row
            for outputs in self._scorer.run(windows, embed=True)
            for row in outputs.embeddings[:, 0]
        ]
        size = self.run.config.train.batch_size
        by_step = {
            step: (np.array(rows[i * size : (i + 1) * size]), *described[i])
            for i, step in enumerate(own_steps)
        }
        return hosts.join_arrays(by_step)

    def augmented(self) -> Augmented | None:
        run, train, found = self.run, self.run.config.train, []
        sampler = Sampler(run, run.split(None), self.survey)
        steps, at_once = (
            range(-(-train.embedded_examples // train.batch_size)),
            max(_PART_WINDOWS // train.batch_size, 1),
        )
        with progress("embedding augmented examples", len(steps), "batch") as bar:
            for first in steps[::at_once]:
                own = steps[first : first + at_once]
                found += self._kept(
                    f"examples{first}", functools.partial(self._embed_batches, sampler, own)
                )
                bar.update(len(own))
        return Augmented(*map(np.concatenate, zip(*found, strict=True))) if found else None
