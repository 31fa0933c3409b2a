"""The headings that name each role, and finding the row that has them."""

import re
from collections.abc import Mapping, Sequence

from lscnet_jax.datasets.sheet import Header, find_header, heading_key
from lscnet_jax.datasets.times import MILLISECONDS, OTHER_UNITS, SECONDS
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

# As `heading_key` gives them. Where a table has several that agree, the earliest is used.
_HEADINGS = {
    "path": "path filepath audiopath relativepath wavpath filename file audiofile audiofilename "
    "soundfile wavfile fname audio wav clip recording",
    "label": "label classname class category classlabel eventlabel scenelabel species event tag "
    "annotation target classid primarylabel speciesname commonname scientificname speciescode",
    "fold": "fold cvfold kfold foldid foldnumber foldno foldnum foldindex",
    "split": "split subset set partition datasplit datasetsplit traintest traintestsplit",
    "group": "group groupid speaker speakerid subject subjectid individual site siteid session "
    "sessionid recordingid sourceid srcfile",
    "start": "start starttime begin begintime onset from onsettime tstart timestart tmin timemin "
    "mint mintime xmin segmentstart segstart eventstart startoffset",
    "end": "end endtime stop stoptime offset to offsettime finish finishtime tend timeend tstop "
    "tmax timemax maxt maxtime xmax segmentend segend eventend endoffset",
    "duration": "duration dur length len segmentduration segmentlength eventduration",
}
_RANKS = {
    role: {heading: rank for rank, heading in enumerate(headings.split())}
    for role, headings in _HEADINGS.items()
}
TIME_ROLES = ("start", "end", "duration")
NOT_SECONDS = 100
"""Added to the rank of a time in another unit, so that one in seconds comes first."""
_UNITS = {0: SECONDS, NOT_SECONDS: MILLISECONDS, 2 * NOT_SECONDS: OTHER_UNITS}


def rank(heading: str, role: str) -> int | None:
    """How usual `heading` is for `role`: 0 for the role's own name, and None if it is no match."""
    key, ranks = heading_key(heading), _RANKS[role]
    if key in ranks or role not in TIME_ROLES:
        return ranks.get(key, ranks.get(key.removesuffix("s")))
    matches = (
        ranks[stem] + penalty
        for stem in filter(key.startswith, ranks)
        for penalty, units in _UNITS.items()
        if re.fullmatch(f"(in)?({units})", key.removeprefix(stem))
    )
    return min(matches, default=None)


def places_of(heading: str, headings: Sequence[str]) -> list[int]:
    """Where a heading that the user typed is: as typed, or else without case and punctuation."""
    key = heading_key(heading)
    return [i for i, other in enumerate(headings) if other.strip() == heading.strip()] or [
        i for i, other in enumerate(headings) if key and heading_key(other) == key
    ]


def is_raven_header(headings: Sequence[str]) -> bool:
    """Whether these are the headings of a selection table from Raven."""
    keys = set(map(heading_key, headings))
    return "begintimes" in keys and bool(
        keys & {"selection", "beginfile", "beginpath", "fileoffsets"}
    )


def _names(headings: Sequence[str], role: str, mapped: Mapping[str, str]) -> bool:
    if role in mapped:
        return bool(places_of(mapped[role], headings))
    return any(rank(heading, role) is not None for heading in headings)


def lacks_column(role: str, headings: Sequence[str]) -> DataError:
    return DataError(
        f"no header names the column `{role}`; the headings are "
        f"{some([*map(repr, headings)], 20)}. Choose one with --columns {role}=HEADING"
    )


def names_role(headings: Sequence[str], role: str) -> bool:
    return _names(headings, role, {})


def full_header(text: str, mapped: Mapping[str, str]) -> Header | None:
    """The row that names the labels, and either their files or their times."""

    def naming(*roles: str) -> Header | None:
        return find_header(
            text,
            lambda row: (
                len(row) > 1
                and (all(_names(row, role, mapped) for role in roles) or is_raven_header(row))
            ),
        )

    return naming("path", "label") or naming("start", "label")


def partial_header(text: str, mapped: Mapping[str, str]) -> Header:
    """The row that names paths or labels. Otherwise an error says what a table needs."""
    for roles in (("path",), ("start", "end"), ("label",)):
        header = find_header(
            text, lambda row, own=roles: len(row) > 1 and all(_names(row, r, mapped) for r in own)
        )
        if header:
            return header
    raise DataError(
        "no header names the columns `path` and `label` (optional: fold, split, group, start, "
        f"end); the first line is {text.strip().partition(chr(10))[0][:80]!r}. Add a header, "
        "or name its columns with --columns path=HEADING,label=HEADING. Without a header, the "
        "first line must begin with two times or a file's name"
    )
