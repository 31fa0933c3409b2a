"""The headings that name each role, and finding the row that has them."""

import re
from collections.abc import Mapping, Sequence

from lscnet_jax.datasets.labels import ONE_LABEL_ONLY
from lscnet_jax.datasets.sheet import Header, find_header, heading_key, read_sheet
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
    return "begintimes" in keys and bool(keys & {"selection", "beginfile", "beginpath"})


def _names(headings: Sequence[str], role: str, mapped: Mapping[str, str]) -> bool:
    if role in mapped:
        return bool(places_of(mapped[role], headings))
    return any(rank(heading, role) is not None for heading in headings)


def _explain_no_header(text: str, mapped: Mapping[str, str]) -> str:
    roles = ("path", "label")
    header = find_header(
        text, lambda row: len(row) > 1 and any(_names(row, r, mapped) for r in roles)
    )
    if header is None:
        return (
            "no header names the columns `path` and `label` (optional: fold, split, group, start, "
            f"end); the first line is {text.strip().partition(chr(10))[0][:80]!r}. Add a header, "
            "or name its columns with --columns path=HEADING,label=HEADING"
        )
    role = "label" if _names(header.cells, "path", mapped) else "path"
    if role == "label" and role not in mapped:
        flags = [repr(c.heading) for c in read_sheet(text, header).columns if c.is_flag]
        if len(flags) > 1:
            return (
                f"the columns {some(flags)} look like one column a class (one-hot), which allows "
                f"several labels. {ONE_LABEL_ONLY}: write its name in a column `label`"
            )
    return (
        f"no header names the column `{mapped.get(role, role)}`; the headings are "
        f"{some([*map(repr, header.cells)], 20)}. Choose one with --columns {role}=HEADING"
    )


def header_of(text: str, mapped: Mapping[str, str]) -> Header:
    """The row that names the paths and labels. Otherwise an error says what the table is."""

    def has_both(row: list[str]) -> bool:
        return len(row) > 1 and _names(row, "path", mapped) and _names(row, "label", mapped)

    header = find_header(text, lambda row: has_both(row) or is_raven_header(row))
    if header is None:
        raise DataError(_explain_no_header(text, mapped))
    # With these columns, Raven's times run on through a sequence of files.
    in_sequence = {"beginfile", "beginpath", "fileoffsets"} & set(map(heading_key, header.cells))
    if is_raven_header(header.cells) and (in_sequence or not has_both(header.cells)):
        raise DataError(
            "this is a Raven selection table, which is not supported. Give a CSV file with the "
            "columns path, label, start and end, in seconds from the start of each file"
        )
    return header
