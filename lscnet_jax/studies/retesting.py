"""Testing finished models again, on clips whose waveforms are changed."""

import zlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from lscnet_jax.audio.recording import Recording
from lscnet_jax.datasets.clips import Clip, Dataset
from lscnet_jax.errors import AudioError, DataError
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.features.frontend import front_end
from lscnet_jax.inference.scoring import Scorer
from lscnet_jax.store.catalog import Entry
from lscnet_jax.store.run import Run, Split
from lscnet_jax.system.progress import progress
from lscnet_jax.system.workers import ordered_map
from lscnet_jax.tasks.decision import Pooled, stacked


class Changes(Protocol):
    """Some ways to change a clip."""

    key: str
    """Names the stored scores, so it differs whenever the changes do."""

    def __call__(
        self, signal: np.ndarray, rate_hz: int, rng: np.random.Generator, others: Sequence[Clip]
    ) -> list[np.ndarray]:
        """The clip under each change. `others` are its fold's clips of other classes."""
        ...


def waveform_of(clip: Clip, rate_hz: int, fingerprint: str | None = None) -> np.ndarray:
    try:
        samples, facts = Recording.from_file(clip.path, clip.start_s, clip.end_s).samples(rate_hz)
    except AudioError as error:
        raise DataError(f"{clip.path}: {error}.") from None
    if fingerprint not in (None, facts.fingerprint):
        raise DataError(f"{clip.path}: it has changed since it was prepared.")
    return samples


def _score(
    runs: Sequence[Run], split: Split, dataset: Dataset, changes: Changes
) -> list[Pooled[np.ndarray]]:
    """For runs that differ only in their seeds: scores with the first axes (clip, change).

    Every model hears a clip changed alike.
    """
    catalog, features, rule = runs[0].catalog, runs[0].config.features, runs[0].untuned_rule
    clips, rate_hz = {clip.id: clip for clip in dataset.clips}, features.sample_rate_hz
    entries = [catalog.entries[i] for i in catalog.in_folds([split.scored])]
    scorer = Scorer(runs[0].blueprint, [run.outcome(split).weights() for run in runs])

    def score_clip(entry: Entry) -> list[Pooled[np.ndarray]]:
        signal = waveform_of(clips[entry.id], rate_hz, entry.fingerprint)
        rng = np.random.default_rng(zlib.crc32(entry.fingerprint.encode()))
        others = [clips[each.id] for each in entries if each.labels != entry.labels]
        frames = front_end(features).batch(changes(signal, rate_hz, rng, others))
        by_change = scorer.score(enumerate(frames)).values()
        return [
            stacked(
                [rule.pool(each.logits[:, [run]], each.levels) for each in by_change],
                len(catalog.classes),
            )
            for run in range(len(runs))
        ]

    by_clip = []
    with progress(f"changed clips, {split.name}", len(entries), "clip") as bar:
        for by_run in ordered_map(score_clip, entries):
            by_clip.append(by_run)
            bar.update()
    return [Pooled(*map(np.stack, zip(*own, strict=True))) for own in zip(*by_clip, strict=True)]


def retest(
    runs: Sequence[Run], folds: Sequence[str], dataset: Dataset, changes: Changes
) -> list[list[OutOfFold]]:
    """Predictions by change, then by run. What was scored before is read back."""
    splits = [runs[0].split(fold) for fold in folds]
    by_run: list[list[Pooled[np.ndarray]]] = [[] for _ in runs]
    for split in splits:
        stored = [run.outcome(split).extra(changes.key) for run in runs]
        pending = [run for run, own in zip(runs, stored, strict=True) if own is None]
        fresh = iter(_score(pending, split, dataset, changes) if pending else [])
        for run, own, by_split in zip(runs, stored, by_run, strict=True):
            if own is None:
                run.outcome(split).write_extra(changes.key, own := next(fresh))
            by_split.append(own)
    return [
        [
            OutOfFold.on_scored_folds(run, splits, [each.at(np.s_[:, change]) for each in by_split])
            for run, by_split in zip(runs, by_run, strict=True)
        ]
        for change in range(by_run[0][0].is_silent.shape[1])
    ]
