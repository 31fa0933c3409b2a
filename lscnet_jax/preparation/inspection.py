"""From the clips that were read to a catalog: refusals, folds, and notes for the report."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lscnet_jax.audio.recording import MOSTLY_UNHEARD
from lscnet_jax.config import FeatureConfig
from lscnet_jax.datasets.clips import Clip, Dataset, Origin
from lscnet_jax.datasets.copies import find_copies
from lscnet_jax.datasets.folds import linked, make_folds
from lscnet_jax.datasets.official import esc_source
from lscnet_jax.errors import DataError
from lscnet_jax.features.windows import SILENCE_DB
from lscnet_jax.preparation.extraction import ClipFacts
from lscnet_jax.store.catalog import Catalog, Entry, Mark
from lscnet_jax.system.progress import some

Heard = Sequence[tuple[Clip, ClipFacts]]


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
        for label in clip.labels:
            by_class[label].append(facts.unheard)
    if lost := [name for name, each in by_class.items() if np.median(each) > MOSTLY_UNHEARD]:
        rate_hz = max(facts.rate_hz for clip, facts in heard if set(clip.labels) & set(lost))
        raise DataError(
            f"Most of the energy of {some(lost)} lies above {features.sample_rate_hz // 2} Hz, the "
            "highest frequency that the model hears. Raise features.sample_rate_hz, as in "
            f"--config.features.sample_rate_hz={rate_hz}."
        )


def _audio_notes(heard: Heard, entries: Sequence[Entry]) -> Iterator[str]:
    if silent := [entry.id for entry in entries if entry.silent]:
        yield f"These clips are digital silence, and are scored as silence: {some(silent)}."
    if high := [clip.id for clip, facts in heard if facts.unheard > MOSTLY_UNHEARD]:
        yield f"These clips lie mostly above the frequencies that the model hears: {some(high)}."
    audible, labels = [entry for entry in entries if not entry.silent], defaultdict(set)
    for entry in (entry for entry in audible if entry.absent is None):
        labels[entry.fingerprint].add(entry.labels)
    if disputed := [
        entry.id for entry in audible if entry.absent is None and len(labels[entry.fingerprint]) > 1
    ]:
        yield f"The same audio has different labels in {some(disputed)}."


def _class_notes(entries: Sequence[Entry], classes: Sequence[str], folding: str) -> Iterator[str]:
    folds: dict[str, set[str]] = {name: set() for name in classes}
    for entry in entries:
        for label in entry.labels:
            folds[classes[label]].add(entry.fold)
    if never := [name for name in classes if not folds[name]]:
        yield f"No clip is of {some(never)}: the data only says where that is absent."
    if folding == "given split":
        if unlearned := [name for name in classes if "train" not in folds[name]]:
            yield f"No training clip is of {some(unlearned)}, so the model must get them wrong."
        if untested := [name for name in classes if "test" not in folds[name]]:
            yield f"No test clip is of {some(untested)}, so the score says nothing about them."
        return
    count = len({entry.fold for entry in entries})
    if lonely := [name for name in classes if len(folds[name]) == 1 < count]:
        yield (
            f"All clips of {some(lonely)} are in one fold, whose model never sees the class and "
            "must get them wrong. Add recordings, or groups, of each."
        )
    if rare := [name for name in classes if 1 < len(folds[name]) < count]:
        yield f"Some folds have no clip of {some(rare)}, so their scores rest on few clips."


def _entries(heard: Heard, classes: Sequence[str]) -> list[Entry]:
    numbers = {name: i for i, name in enumerate(classes)}
    # A silent segment stays with the rest of its file, but one silent file is like any other.
    audible_files = {found.file for _, found in heard if found.peak_db >= SILENCE_DB}
    return [
        Entry(
            clip.id,
            tuple(numbers[name] for name in clip.labels),
            clip.fold or "",
            clip.group,
            found.frames,
            found.fingerprint,
            found.file if found.file in audible_files else "",
            clip.source or esc_source(clip.path),
            silent=found.peak_db < SILENCE_DB,
            sketch=found.sketch,
            absent=None if clip.absent is None else tuple(numbers[name] for name in clip.absent),
            events=None
            if clip.events is None
            else tuple(Mark(e.start_s, e.end_s, numbers[e.label]) for e in clip.events),
        )
        for clip, found in heard
    ]


def _with_copy_sets(entries: Sequence[Entry]) -> list[Entry]:
    """Number the sets of clips that share sound, where a file or a hash does not say so already."""
    keys = [[clip] for clip in range(len(entries))]
    for clip, other in find_copies([entry.sketch for entry in entries]):
        first, second = entries[clip], entries[other]
        if first.file != second.file and first.fingerprint != second.fingerprint:
            keys[clip].append(other)
    numbered = list(entries)
    for number, clips in enumerate(clips for clips in linked(keys) if len(clips) > 1):
        for clip in clips:
            numbered[clip] = entries[clip]._replace(copy_set=number)
    return numbered


def _folding_of(origin: Origin, entries: Sequence[Entry]) -> str:
    if origin.given_split:
        return "given split"
    if entries[0].fold:
        return "official folds" if origin.official_clips else "given folds"
    return "split by group" if any(entry.group for entry in entries) else "split by file"


def make_catalog(
    dataset: Dataset, facts: Sequence[ClipFacts], features: FeatureConfig, skip_bad: bool
) -> Catalog:
    """The usable clips in the order of the shards: by fold, then as in the data set."""
    pairs = list(zip(dataset.clips, facts, strict=True))
    skipped = {clip.id: found.error for clip, found in pairs if found.error}
    heard = [(clip, found) for clip, found in pairs if not found.error]
    if not skip_bad:
        refuse_bad_clips(skipped)
    classes = dataset.classes
    if not heard:
        refuse_bad_clips(skipped)
    named, kept = ({name for clip, _ in own for name in clip.labels} for own in (pairs, heard))
    if emptied := sorted(named - kept):
        raise DataError(f"No clip of {some(emptied)} can be used. Repair or remove the class.")
    _refuse_ultrasound(heard, features)

    entries = _with_copy_sets(_entries(heard, classes))
    folding = _folding_of(dataset.origin, entries)
    if folding == "given split" and (lost := {"train", "test"} - {entry.fold for entry in entries}):
        raise DataError(f"No {min(lost)} clip of the given split can be used. Repair them.")
    if not entries[0].fold:
        folds = make_folds([entry.labels for entry in entries], [entry.ties for entry in entries])
        entries = [entry._replace(fold=fold) for entry, fold in zip(entries, folds, strict=True)]
    notes = [
        *dataset.origin.notes,
        *_audio_notes(heard, entries),
        *_class_notes(entries, classes, folding),
    ]
    origin = dataclasses.replace(dataset.origin, notes=notes)
    return Catalog(
        origin,
        dataset.task,
        classes,
        folding,
        sorted(entries, key=lambda entry: entry.fold),
        skipped,
    )
