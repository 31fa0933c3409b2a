"""Testing finished models again, on clips whose waveforms are changed."""

import zlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from jaxtyping import Float

from lscnet_jax.datasets.clips import Clip, Dataset
from lscnet_jax.errors import DataError
from lscnet_jax.features.frontend import front_end
from lscnet_jax.features.recording import Recording
from lscnet_jax.parallel import ordered_map
from lscnet_jax.progress import progress
from lscnet_jax.results import Predictions
from lscnet_jax.scoring import Scorer
from lscnet_jax.store.run import Run, Split

_MOST_SECONDS = 3600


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
    recording = Recording.from_file(clip.path, clip.start_s, clip.end_s)
    blocks = list(recording.blocks(rate_hz, _MOST_SECONDS))
    if recording.error or fingerprint not in (None, recording.fingerprint):
        raise DataError(
            f"{clip.path}: {recording.error or 'it has changed since it was prepared'}."
        )
    return np.concatenate(blocks)


def _score(
    runs: Sequence[Run], split: Split, dataset: Dataset, changes: Changes
) -> Float[np.ndarray, "run clip change class"]:
    """For runs that differ only in their seeds. Every model hears a clip changed alike."""
    catalog, features = runs[0].catalog, runs[0].config.features
    clips, rate_hz = {clip.id: clip for clip in dataset.clips}, features.sample_rate_hz
    entries = [catalog.entries[i] for i in catalog.in_folds([split.scored])]
    scorers = [Scorer(run.bare_model(run.weights(split))) for run in runs]

    def score_clip(number: int) -> list[list[np.ndarray]]:
        entry = entries[number]
        signal = waveform_of(clips[entry.id], rate_hz, entry.fingerprint)
        rng = np.random.default_rng(zlib.crc32(entry.fingerprint.encode()))
        others = [clips[each.id] for each in entries if each.label != entry.label]
        frames = list(enumerate(front_end(features).batch(changes(signal, rate_hz, rng, others))))
        return [[each.pooled(scores) for scores in each.score(frames).values()] for each in scorers]

    results = []
    with progress(f"changed clips, {split.name}", len(entries), "clip") as bar:
        for result in ordered_map(score_clip, range(len(entries))):
            results.append(result)
            bar.update()
    return np.array(results, np.float32).swapaxes(0, 1)


def retest(
    runs: Sequence[Run], folds: Sequence[str], dataset: Dataset, changes: Changes
) -> list[list[Predictions]]:
    """Predictions by change, then by run. What was scored before is read back."""
    by_run: list[dict[str, np.ndarray]] = [{} for _ in runs]
    for split in map(runs[0].split, folds):
        stored = [run.extra(split, changes.key) for run in runs]
        pending = [run for run, own in zip(runs, stored, strict=True) if own is None]
        fresh = iter(_score(pending, split, dataset, changes) if pending else [])
        for run, own, by_fold in zip(runs, stored, by_run, strict=True):
            if own is None:
                run.store_extra(split, changes.key, own := next(fresh))
            by_fold[split.scored] = own
    count = next(iter(by_run[0].values())).shape[1]
    return [
        [
            Predictions(run.catalog, {fold: each[:, change] for fold, each in by_fold.items()})
            for run, by_fold in zip(runs, by_run, strict=True)
        ]
        for change in range(count)
    ]
