"""Scoring a trained model on data that may overlap its own, and name its classes otherwise."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from lscnet_jax.errors import DataError
from lscnet_jax.evaluation.recognition import trained_on
from lscnet_jax.evaluation.results import OtherDataResults
from lscnet_jax.inference.scoring import Scorer
from lscnet_jax.store.bundle import TrainedModel
from lscnet_jax.store.catalog import Catalog
from lscnet_jax.store.shards import Shards
from lscnet_jax.system.progress import some


def match_classes(data: str, theirs: Sequence[str], ours: Sequence[str]) -> np.ndarray:
    """Our number for each of their classes, or -1. Case and word separators may differ."""

    def loose(name: str) -> str:
        return re.sub(r"[\s_-]+", " ", name.casefold())

    counts = Counter(map(loose, ours))
    numbers = {loose(name): i for i, name in enumerate(ours) if counts[loose(name)] == 1}
    exact = {name: i for i, name in enumerate(ours)}
    matched = [exact.get(name, numbers.get(loose(name), -1)) for name in theirs]
    if max(matched) < 0:
        raise DataError(
            f"None of the classes of {data} ({some(theirs)}) is known to the model ({some(ours)})."
        )
    return np.array(matched)


def clips_by_fair_members(
    model: TrainedModel, catalog: Catalog, clips: np.ndarray
) -> dict[tuple[int, ...], list[int]]:
    """By who may score them: the refit, else the folds' models that never heard their audio."""
    entries = [catalog.entries[clip] for clip in clips]
    seen = np.array([trained_on(member.history, entries) for member in model.members])
    groups = defaultdict(list)
    for clip, own in zip(clips.tolist(), seen.T, strict=True):
        fair = tuple(np.flatnonzero(~own).tolist())
        groups[
            fair[:1] if fair and model.members[fair[0]].history.name == "refit" else fair
        ].append(clip)
    if not groups.keys() - {()}:
        raise DataError(
            "The model was trained on the recordings of all these clips: none can be scored."
        )
    return groups


def score_other_data(model: TrainedModel, shards: Shards) -> OtherDataResults:
    catalog, rule = shards.catalog, model.rule
    numbers = match_classes(catalog.origin.name, catalog.classes, model.classes)
    theirs = catalog.truth(np.arange(len(catalog.entries)))
    is_exclusive = rule.task.IS_EXCLUSIVE
    if is_exclusive and catalog.task != "single":
        raise DataError(
            f"The model gives one label a clip, and the clips of {catalog.origin.name} may have "
            "several, or events. Score its timelines with --events, or give --task single."
        )
    # The data says nothing of a class that it does not name, unless classes exclude each other.
    truth = np.full((len(theirs), len(model.classes)), 0 if is_exclusive else -1, np.int8)
    for own in np.flatnonzero(numbers >= 0):
        truth[:, numbers[own]] = np.maximum(truth[:, numbers[own]], theirs[:, own])
    known = np.flatnonzero(truth.any(axis=1) | (not is_exclusive))
    groups = clips_by_fair_members(model, catalog, known)
    seen = groups.pop((), [])

    scores = [
        Scorer(model.blueprint, [model.members[i].variables for i in fair]).score_shards(
            shards, np.array(clips), rule
        )
        for fair, clips in groups.items()
    ]
    probabilities, is_silent = map(np.concatenate, zip(*scores, strict=True))
    calibrated, scored = rule.calibrate(probabilities), np.concatenate(list(groups.values()))
    chosen, counts = rule.choose(calibrated, is_silent), (theirs > 0).sum(axis=0)
    return {
        "task": "single" if is_exclusive else "multi",
        "scope": f"{catalog.origin.name}, scored by a model of {model.card.data}",
        "synthetic": catalog.origin.synthetic,
        **rule.task.score(calibrated, chosen, truth[scored], model.classes),
        "trained_on": [catalog.entries[clip].id for clip in seen],
        "unknown_classes": {
            name: int(counts[i]) for i, name in enumerate(catalog.classes) if numbers[i] < 0
        },
        "skipped": catalog.skipped,
    }
