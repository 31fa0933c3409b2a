"""Slices and copies of one recording, known by their file names.

`rec1_001` is a slice and `dog_001` is not, and only the other names in the data set can tell them
apart. So each name offers the recordings that it may come from, and each offer is judged in turn.
"""

import dataclasses
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lscnet_jax.audio.finding import tidy
from lscnet_jax.datasets.clips import Clip, Dataset
from lscnet_jax.datasets.labels import as_text
from lscnet_jax.system.progress import some

_URBANSOUND = re.compile(r"([1-9]\d{2,5})-\d-\d{1,3}-\d{1,3}")
_COPY = re.compile(r"(.+?)(?:[ _-]+(?:copy|kopie|copie|copia)(?: ?\d+)?| ?\((?:copy ?)?\d*\))+")
_MARKED = re.compile(
    r"(.*?[^ _.-])(?:[ _.-]+|(?<=\d))"
    r"(?:part|pt|seg|segment|chunk|slice|split|piece|cut|win|window|excerpt|snippet|aug|ch)"
    r"[ _.-]?\d+(?:[ _.-].*)?"
)
_TIMED = re.compile(r"(.+?)[ _@-]+(\d+(?:\.\d+)?)(m?s)?(?:[_-]|_to_)(\d+(?:\.\d+)?)(m?s)?(?:_\D+)?")
_NUMBERED = re.compile(
    r"(.*?[^ _.-])[ _.-]+(?:clip|sample|call|event|t)?(\d{1,5}(?:\.\d+)?)(?:m?s)?"
)
_DATE = r"(?<!\d)(?:(?:19|20)\d\d[_.-]?[01]\d[_.-]?[0-3]\d|[0-3]\d[_.-][0-3]\d[_.-](?:19|20)\d\d)"
# What follows a date is its time of day or the day's counter. `_001` after the time is a slice.
_DATED = re.compile(rf"{_DATE}(?:(?:[ _t-]| at )(?:\d\d[_.-]\d\d(?:[_.-]\d\d)?|\d{{1,6}}))?$")
_GENERIC = (
    "aud audio call class clip data event example export file id img item memo my new no nr num "
    "number output rec record recording sample snd sound take test track train untitled val voice "
    "wav xc ml zoom tascam"
)
# A word before a number that has this share of its class is the class's own counter.
_WHOLE_CLASS = 0.8


class _Offer(NamedTuple):
    recording: str
    is_marked: bool
    """Whether the name says that it is a part, and does not merely end in a number."""


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") or word for word in re.findall(r"[^\W_]+", name.casefold())}


_GENERIC_WORDS = _words(_GENERIC)


def _stem(path: str) -> str:
    name = as_text(tidy(path.rpartition(os.sep)[2].rpartition("/")[2])).casefold()
    return re.sub(r"\.(?:[a-z]\w{1,3}|3gp)$", "", name)


def _freesound_ids(stems: Iterable[str]) -> dict[str, str]:
    """The recording behind each name of UrbanSound8K's form, `fsID-class-occurrence-slice`."""
    ids = {stem: match[1] for stem in stems if (match := _URBANSOUND.fullmatch(stem))}
    are_years = all(1970 <= int(number) <= 2100 for number in ids.values())
    return {} if are_years else ids


def _timed_recordings(stems: Iterable[str]) -> dict[str, str]:
    """The recording behind each name that ends in a start and an end."""
    found, whole_numbers = {}, defaultdict(dict)
    for stem in stems:
        match = _TIMED.fullmatch(stem)
        if match and (length := float(match[4]) - float(match[2])) > 0 and not _DATED.search(stem):
            if match[5] or "." in match[2] + match[4]:
                found[stem] = match[1]
            else:
                whole_numbers[match[1]][stem] = length
    # `x_1_2` may be slice 2 of recording 1. Whole numbers are times if they keep one distance.
    for recording, lengths in whole_numbers.items():
        ((length, count),) = Counter(lengths.values()).most_common(1)
        if length > 1 and count >= max(2, len(lengths) - 1):
            found |= dict.fromkeys(lengths, recording)
    return found


def _offers(stems: set[str], freesound: Mapping[str, str]) -> dict[str, list[_Offer]]:
    """For each name, the recordings that it may be a slice or else a copy of."""
    originals = {stem: match[1] if (match := _COPY.fullmatch(stem)) else stem for stem in stems}
    cut = _timed_recordings(set(originals.values())) | dict(freesound)
    offers: dict[str, list[_Offer]] = {}
    for stem, original in originals.items():
        own = offers[stem] = []
        if match := _MARKED.fullmatch(original):
            own.append(_Offer(match[1], True))
        elif original in cut:
            own.append(_Offer(cut[original], True))
        elif (match := _NUMBERED.fullmatch(original)) and not _DATED.search(original):
            own.append(_Offer(match[1], False))
        if original != stem:
            # Renaming many files at once also gives `dog (1)`, `dog (2)`.
            own.append(_Offer(original, not re.fullmatch(r" ?\(\d+\)", stem[len(original) :])))
    return offers


def _class_sizes(files: Iterable[Clip]) -> Counter[str]:
    return Counter(label for clip in files for label in clip.labels or ("",))


def _judge(
    families: Mapping[_Offer, list[Clip]], class_sizes: Counter[str]
) -> tuple[set[_Offer], list[str]]:
    """The offers that are recordings, and the names of those that fill their classes, in doubt."""
    recordings, doubtful = set(), []
    for offer, files in families.items():
        labels = _class_sizes(files)
        share = min(count / class_sizes[label] for label, count in labels.items())
        is_generic = _words(offer.recording) <= _GENERIC_WORDS.union(*map(_words, labels))
        if offer.is_marked and not (is_generic and share == 1):
            recordings.add(offer)
        elif offer.is_marked or not is_generic:
            has_serial = re.search(r"\d", offer.recording)
            if share < (1 if has_serial else _WHOLE_CLASS):
                recordings.add(offer)
            elif has_serial or offer.is_marked or share < 1:
                doubtful.append(offer)

    # A class's only recording is still one, if it is named as the other classes' recordings are.
    def shape(offer: _Offer) -> str:
        return re.sub(r"\d+", "0", offer.recording)

    shapes = {shape(offer) for offer in recordings if len(families[offer]) > 1}
    recordings |= {offer for offer in doubtful if shape(offer) in shapes}
    return recordings, [
        o.recording for o in doubtful if o not in recordings and len(families[o]) > 1
    ]


def _recordings(
    files: Mapping[str, Clip], stems: Mapping[str, str], class_sizes: Counter[str]
) -> tuple[dict[str, str], list[str]]:
    """The recording of each path that shares one with another, and the names in doubt."""
    offers = _offers(set(stems.values()), _freesound_ids(stems.values()))
    families = defaultdict(list)
    for path, stem in stems.items():
        for offer in offers[stem]:
            families[offer].append(files[path])
    accepted, doubtful = _judge(families, class_sizes)
    found = {}
    for path, stem in stems.items():
        if offer := next((offer for offer in offers[stem] if offer in accepted), None):
            found[path] = offer.recording

    # The file that was cut or copied belongs with them, but not its namesakes in other classes.
    classes = {(recording, files[path].labels) for path, recording in found.items()}
    namesakes, names = Counter(stems.values()), set(found.values())
    for path, stem in stems.items():
        if stem in names and (namesakes[stem] == 1 or (stem, files[path].labels) in classes):
            found[path] = stem
    sizes = Counter(found.values())
    return {path: name for path, name in found.items() if sizes[name] > 1}, doubtful


def _notes(dataset: Dataset, groups: Mapping[str, str], doubtful: list[str]) -> list[str]:
    notes = []
    if groups:
        first = next(iter(groups.values()))
        examples = [as_text(os.path.basename(p)) for p, name in groups.items() if name == first]  # noqa: PTH119
        effect = (
            "is a leak if it spans splits" if dataset.origin.given_split else "stays in one fold"
        )
        notes.append(
            f"{len(groups):,} files are named like slices or copies of "
            f"{len(set(groups.values())):,} recordings (such as {some(examples, 2)}), so each "
            f"recording is a group and {effect}. To overrule this, give --group-by none, or "
            "--group-by with a pattern that finds the recording in a file's name."
        )
    if doubtful:
        notes.append(
            f"The files numbered after {some(sorted(doubtful))} make up nearly all of their "
            "classes, and are taken for separate recordings. If they are slices of one, the score "
            "is too high: add recordings, and give --group-by a pattern."
        )
    return notes


def group_slices(dataset: Dataset) -> Dataset:
    """Give clips without a group the recording that their names share, and say so in the notes."""
    files = {clip.path: clip for clip in dataset.clips}
    stems = {path: _stem(path) for path, clip in files.items() if clip.group is None}
    groups, doubtful = _recordings(files, stems, _class_sizes(files.values()))
    freesound = _freesound_ids(stems.values())

    def grouped(clip: Clip) -> Clip:
        number = freesound.get(stems.get(clip.path, ""))
        if not number and clip.path not in groups:
            return clip
        source = f"freesound:{number}" if number else clip.source
        return dataclasses.replace(clip, group=clip.group or groups.get(clip.path), source=source)

    notes = [*dataset.origin.notes, *_notes(dataset, groups, doubtful)]
    origin = dataclasses.replace(dataset.origin, notes=notes)
    return Dataset(origin, [grouped(clip) for clip in dataset.clips], dataset.task)
