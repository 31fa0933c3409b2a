"""A run's doubted labels as items to review."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from etils import epath

from lscnet_jax.datasets.labels import as_text
from lscnet_jax.errors import StoreError
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.preparation.requests import read_requested
from lscnet_jax.reviewing.items import Item, Selection
from lscnet_jax.store.run import Run
from lscnet_jax.system.files import PathLike

_SURE = 0.7


class _Doubt(NamedTuple):
    row: int
    label: int
    reason: str
    guess: int | None = None


def _of_one_label_a_clip(scored: OutOfFold) -> Iterator[_Doubt]:
    """The labels that the model is not sure of, the least probable first."""
    labels, guesses = (each.argmax(axis=1).tolist() for each in (scored.truth, scored.calibrated))
    own = scored.calibrated[np.arange(len(labels)), labels]
    for row in np.argsort(own, kind="stable")[: (own < _SURE).sum()].tolist():
        best = scored.calibrated[row, guesses[row]]
        reason = "Probably mislabelled" if best >= _SURE else "Doubtful"
        yield _Doubt(row, labels[row], reason, guesses[row] if best > own[row] else None)


def _of_several_labels(scored: OutOfFold) -> Iterator[_Doubt]:
    """Each clip and class on which the model and the data disagree, the widest gap first."""
    is_present = scored.truth > 0
    rows, labels = np.nonzero((scored.truth >= 0) & (scored.chosen != is_present))
    gaps = np.abs(scored.calibrated - is_present)[rows, labels]
    for row, label in np.column_stack([rows, labels])[np.argsort(-gaps, kind="stable")].tolist():
        if is_present[row, label]:
            yield _Doubt(row, label, "Labelled so, but the model does not hear it. Is it there?")
        else:
            yield _Doubt(row, label, "Not labelled so, but the model hears it. Is it there?")


def doubted_clips(workdir: epath.Path, most: int, cache: PathLike | None) -> Selection:
    """The labels that were doubted most by the models that did not train on their clips."""
    run = Run.open(workdir)
    if run.catalog.task == "events":
        raise StoreError(
            f"{workdir} was trained on events, so it has no clips' labels to review. Run "
            "`predict --timeline` with it on some recordings, and review that folder."
        )
    scored, classes = OutOfFold.of(run), run.catalog.classes
    if not len(scored.clips):
        raise StoreError(f"{workdir} has no finished fold, so no clip has a score to review.")
    clips = {clip.id: clip for clip in read_requested(run.request, cache).clips}
    find_doubts = _of_one_label_a_clip if run.catalog.task == "single" else _of_several_labels
    items, failed = [], {}
    for row, label, reason, guess in find_doubts(scored):
        name, scores = run.catalog.entries[scored.clips[row]].id, scored.calibrated[row]
        if (clip := clips.get(name)) is None:
            failed[name] = "it is no longer in the run's data"
            continue
        where = (clip.path, clip.start_s, clip.end_s)
        item = Item(*where, classes[label], float(scores[label]), doubt=reason)
        if guess is not None:
            item = item._replace(guess=classes[guess], guess_probability=float(scores[guess]))
        items.append(item)
    return Selection(as_text(workdir.name), classes, items[:most], len(items), failed=failed)
