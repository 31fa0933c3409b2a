"""From the clips that were read to a catalog: refusals, folds, and notes for the report."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lscnet_jax.config import FeatureConfig
from lscnet_jax.datasets.clips import Clip, Dataset
from lscnet_jax.datasets.folds import make_folds
from lscnet_jax.datasets.official import esc_source
from lscnet_jax.errors import DataError
from lscnet_jax.features.recording import MOSTLY_UNHEARD
from lscnet_jax.progress import some
from lscnet_jax.store.catalog import Catalog, Entry
from lscnet_jax.windows import SILENCE_DB
from lscnet_jax.workflows.extraction import Facts

Heard = Sequence[tuple[Clip, Facts]]


def refuse_bad_clips(errors: Mapping[str, str]) -> None:
    if errors:
        listing = "".join(f"\n  {name}: {error}" for name, error in errors.items())
        raise DataError(
            f"{len(errors)} of the clips cannot be used:{listing}\n"
            "Repair or remove them, or give --skip-bad to go on without them."
        )


def _refuse_ultrasound(heard: Heard, features: FeatureConfig) -> None:
    by_class = defaultdict(list)
    for clip, facts in heard:
        by_class[clip.label].append(facts.unheard)
    if lost := [name for name, each in by_class.items() if np.median(each) > MOSTLY_UNHEARD]:
        rate_hz = max(facts.rate_hz for clip, facts in heard if clip.label in lost)
        raise DataError(
            f"Most of the energy of {some(lost)} lies above {features.sample_rate_hz // 2} Hz, the "
            "highest frequency that the model hears. Raise features.sample_rate_hz, as in "
            f"--config.features.sample_rate_hz={rate_hz}."
        )


def _notes(heard: Heard, entries: Sequence[Entry], classes: Sequence[str]) -> Iterator[str]:
    if silent := [clip.id for clip, facts in heard if facts.peak_db < SILENCE_DB]:
        yield f"These clips are digital silence, and are scored as silence: {some(silent)}."
    if high := [clip.id for clip, facts in heard if facts.unheard > MOSTLY_UNHEARD]:
        yield f"These clips lie mostly above the frequencies that the model hears: {some(high)}."
    labels, folds = defaultdict(set), defaultdict(set)
    for entry in entries:
        labels[entry.fingerprint].add(entry.label)
        folds[entry.label].add(entry.fold)
    if torn := [entry.id for entry in entries if len(labels[entry.fingerprint]) > 1]:
        yield f"The same audio has different labels in {some(torn)}."
    count = len({entry.fold for entry in entries})
    if lonely := [name for i, name in enumerate(classes) if len(folds[i]) == 1 < count]:
        yield (
            f"All clips of {some(lonely)} are in one fold, whose model never sees the class and "
            "must get them wrong. Add recordings, or groups, of each."
        )
    if rare := [name for i, name in enumerate(classes) if 1 < len(folds[i]) < count]:
        yield f"Some folds have no clip of {some(rare)}, so their scores rest on few clips."


def make_catalog(
    dataset: Dataset, facts: Sequence[Facts], features: FeatureConfig, skip_bad: bool
) -> Catalog:
    """The usable clips in the order of the shards: by fold, then as in the data set."""
    pairs = list(zip(dataset.clips, facts, strict=True))
    skipped = {clip.id: found.error for clip, found in pairs if found.error}
    heard = [(clip, found) for clip, found in pairs if not found.error]
    if not skip_bad:
        refuse_bad_clips(skipped)
    classes = dataset.classes
    if emptied := sorted(set(classes) - {clip.label for clip, _ in heard}):
        raise DataError(f"No clip of {some(emptied)} can be used. Repair or remove the class.")
    _refuse_ultrasound(heard, features)

    numbers = {name: i for i, name in enumerate(classes)}
    entries = [
        Entry(
            clip.id,
            numbers[clip.label],
            clip.fold or "",
            clip.group,
            found.frames,
            found.fingerprint,
            found.file,
            clip.source or esc_source(clip.path),
        )
        for clip, found in heard
    ]
    split = "official folds" if dataset.origin.official_clips else "given folds"
    if not entries[0].fold:
        folds = make_folds([entry.label for entry in entries], [entry.ties for entry in entries])
        entries = [entry._replace(fold=fold) for entry, fold in zip(entries, folds, strict=True)]
        split = "split by group" if any(entry.group for entry in entries) else "split by file"
    notes = [*dataset.origin.notes, *_notes(heard, entries, classes)]
    origin = dataclasses.replace(dataset.origin, notes=notes)
    return Catalog(origin, classes, split, sorted(entries, key=lambda entry: entry.fold), skipped)
