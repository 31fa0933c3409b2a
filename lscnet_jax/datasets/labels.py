"""What labels mean: spellings of one class, several classes in one label, and negatives."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from lscnet_jax.audio.finding import tidy
from lscnet_jax.datasets.clips import in_order
from lscnet_jax.system.progress import some

_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+?)(?:[.,](\d*?)0*)?")
_LIST = re.compile(r"""\[(.*)\]|c?\((['"].*)\)|\{(.*)\}""")
# A separator within brackets, as in "Owl (male; young)", belongs to the name.
_SEPARATOR = re.compile(r"[,;|，；、](?![^()]*\))")  # noqa: RUF001


def as_text(name: str) -> str:
    """A file's name as valid text: each byte that is not UTF-8 becomes an escape like `\\xe9`."""
    if name.isascii():
        return name
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _plain(value: str) -> str:
    """Single letters keep their case, as do names in an unknown encoding: there it may matter."""
    if as_text(value) != value:
        return value
    narrow = unicodedata.normalize("NFKC", value)
    return narrow.casefold().removesuffix(".") if len(value) > 1 or narrow.isdigit() else value


def spellings(values: Iterable[str]) -> dict[str, str]:
    """Each value's usual spelling: the most common one, or of a number the shortest."""
    counts = Counter[str]()
    tidied = {}
    for value, count in Counter(values).items():
        tidied[value] = tidy(value)
        counts[tidied[value]] += count
    usual: dict[str, str] = {}
    by_meaning = defaultdict(list)
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        meaning = _plain(value)
        number = _NUMBER.fullmatch(meaning)
        # After 1.9, the code 1.10 is not the number 1.1.
        if number and not (number[3] and f"{number[2]}.9" in counts):
            meaning = f"{number[1] or ''}{number[2]}.{number[3] or 0}"
        by_meaning[meaning].append(value)
    for meaning, alike in by_meaning.items():
        usual |= dict.fromkeys(
            alike, min(alike, key=len) if _NUMBER.fullmatch(meaning) else alike[0]
        )
    return {value: as_text(usual[name]) for value, name in tidied.items()}


def pieces_of(label: str) -> list[str]:
    """The names in `label`, if it is a list."""
    listed = _LIST.fullmatch(label)
    inner = listed[listed.lastindex or 0] if listed else label
    if listed and (quoted := re.findall(r"""(['"])(.*?)\1""", inner)):
        return [name for _, name in quoted]
    return [piece.strip() for piece in _SEPARATOR.split(inner) if piece.strip()]


def several_labels(labels: Collection[str], *, expected: bool = False) -> dict[str, list[str]]:
    """The labels that list several classes, each with its classes.

    Names have commas too ("Chirp, tweet"), so a comma separates only if the pieces turn up in other
    labels. Less proof is asked if lists are `expected`, as under the heading `labels`.
    """
    pieces = {label: pieces_of(label) for label in labels}
    alone = {_plain(own[0]) for own in pieces.values() if len(own) == 1}
    places = defaultdict(set)
    for own in pieces.values():
        for place, piece in enumerate(own):
            places[_plain(piece)].add(place)
    # In "bird;owl" and "frog;toad", with no shorter label, the pieces are levels of one name.
    are_levels = len(pieces) > 1 and len({len(own) for own in pieces.values()}) == 1

    def is_list(label: str, own: list[str]) -> bool:
        if number := _NUMBER.fullmatch(label):
            return bool(number[3]) and alone.issuperset(own)
        known = sum(name in alone or len(places[name]) > 1 for name in map(_plain, own))
        if _LIST.fullmatch(label):
            return True
        if ", " in label and not re.search(r"[;|]|,\S", label):
            return known >= (1 if expected else 2)
        return known > 0 or expected or (bool(re.search("[;|]", label)) and not are_levels)

    found = {label: own for label, own in pieces.items() if len(own) > 1 and is_list(label, own)}
    if expected:
        for label in labels:
            own = re.split(r"\s*[+&/]\s*|\s+", label)
            if len(own) > 1 and alone.issuperset(map(_plain, own)):
                found.setdefault(label, own)
    return found


def negative_labels(labels: Collection[str]) -> dict[str, str]:
    """The labels such as `-dog`, which mark what is not a `dog`, each with its class."""
    classes = {_plain(piece): piece for label in labels for piece in pieces_of(label)}
    classes |= {_plain(label): label for label in labels}
    return {
        label: classes[_plain(label[1:].strip())]
        for label in labels
        if re.match(r"-\s*[^\W\d]", label) and _plain(label[1:].strip()) in classes
    }


class Meaning(NamedTuple):
    """What a label says of a clip, in the terms of `Clip`."""

    labels: tuple[str, ...] = ()
    absent: tuple[str, ...] | None = None


def usual_names(written: Iterable[str], notes: list[str]) -> dict[str, str]:
    """As `spellings`, with a note of what was changed."""
    usual = spellings(written)
    pairs = sorted({(as_text(tidy(value)), name) for value, name in usual.items()})
    if merged := [f"{value!r} as {name!r}" for value, name in pairs if value != name]:
        notes.append(f"Labels spelled nearly alike are one class: read {some(merged)}.")
    if escaped := sorted({name for value, name in usual.items() if as_text(value) != value}):
        notes.append(f"These names are not UTF-8, and are shown with escapes: {some(escaped)}.")
    return usual


def read_labels(
    written: Iterable[str], notes: list[str], *, lists_expected: bool = False
) -> dict[str, Meaning]:
    """What each label means: one class in its usual spelling, several, or a negative example."""
    counts = Counter(written)
    whole = spellings(counts.elements())
    lists = several_labels(set(whole.values()), expected=lists_expected)
    if lists or "[]" in counts:
        lists |= {name: pieces_of(name) for name in whole.values() if _LIST.fullmatch(name)}
    parts = {label: lists.get(whole[label], [label] if label else []) for label in counts}
    usual = usual_names((p for label in counts.elements() for p in parts[label]), notes)
    classes = set(usual.values())
    negatives = {label: usual.get(name, name) for label, name in negative_labels(classes).items()}
    if unsplit := [repr(name) for name in sorted(classes) if len(pieces_of(name)) > 1]:
        notes.append(f"Each of these is read as the name of one class: {some(unsplit)}.")
    if negatives:
        notes.append(
            f"These mark negative examples, which say nothing of other classes: "
            f"{some(sorted(map(repr, negatives)))}."
        )

    def meaning(names: list[str]) -> Meaning:
        absent = in_order(negatives[name] for name in names if name in negatives)
        return Meaning(in_order(name for name in names if name not in negatives), absent or None)

    return {label: meaning([usual[part] for part in own]) for label, own in parts.items()}


def together(meanings: Collection[Meaning]) -> Meaning:
    """All that several labels say of one clip. A label that lists its classes rules out others."""
    labels = in_order(name for each in meanings for name in each.labels)
    if any(each.absent is None for each in meanings):
        return Meaning(labels)
    return Meaning(labels, in_order(name for each in meanings for name in each.absent or ()))
