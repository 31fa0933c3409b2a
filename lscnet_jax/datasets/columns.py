"""Which column of a table plays which role."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from lscnet_jax.datasets.headings import NOT_SECONDS, TIME_ROLES, places_of, rank
from lscnet_jax.datasets.labels import spellings
from lscnet_jax.datasets.sheet import Column, Sheet
from lscnet_jax.datasets.splits import holds_split, split_named, splits_in
from lscnet_jax.errors import DataError
from lscnet_jax.system.progress import some

ROLES = ("path", "label", "fold", "split", "group", "start", "end", "duration", "ignore")
FILTER = re.compile(
    r"(is|has)?(exclude|include|ignore|skip|keep|use|usable|discard|reject|delete|remove|drop|valid"
    r"|present|presence|absent|absence|negative|positive|correct|falsepositive)(d|ed|ped)?"
)
"""Headings of columns that say which rows count."""
# These are groups only where they tie files together, and no usual heading gives one.
_ORIGINS = re.compile(
    r"(patient|participant|individual|speaker|recording|site)(id|name)?"
    r"|(source|original|orig|parent)(file|filename|recording)"
    r"|(animal|bird|fs|freesound|video|youtube|yt|client)id"
)


def parse_columns(text: str) -> dict[str, str]:
    """Read `label=species,start=t0,ignore=category+notes` as a heading for each role."""
    columns: dict[str, str] = {}
    # A comma parts two entries only before `role=`, so a heading may contain one.
    for entry in re.split(r",(?=\s*\w+\s*=)", text.strip().strip(",")):
        role, _, heading = (part.strip() for part in entry.partition("="))
        role = role.lower()
        if role not in ROLES or not heading:
            raise DataError(
                f"--columns takes ROLE=HEADING, as in label=species,start=t0, and not {entry!r}. "
                f"The roles are {', '.join(ROLES)}."
            )
        if role in columns and role != "ignore":
            raise DataError(f"--columns names two columns as the {role}.")
        columns[role] = f"{columns[role]}+{heading}" if role in columns else heading
    return columns


@dataclass
class Roles:
    used: dict[str, Column]
    spare: list[Column]
    """Columns with content that have no role, and that the user has not set aside."""
    more_labels: list[Column] = field(default_factory=list)
    """Columns that give labels besides the label's own: one-hot ones, or such as `label2`."""

    def add_labels(self, columns: list[Column]) -> None:
        self.more_labels += columns
        self.spare = [column for column in self.spare if column not in columns]

    def take(self, role: str, column: Column) -> None:
        self.used[role] = column
        self.spare = [other for other in self.spare if other is not column]

    def candidates(self, role: str) -> list[Column]:
        """The spare columns with a heading usual for `role`, best first."""
        ranked = [(rank(column.heading, role), column) for column in self.spare]
        found = [(place, column) for place, column in ranked if place is not None]
        return [column for _, column in sorted(found, key=lambda pair: pair[0])]

    def describe(self, sheet: Sheet, *also_read: Column | None) -> str:
        used = [f"{self.used[role].heading!r} as {role}" for role in ROLES if role in self.used]
        if self.more_labels:
            used.append(f"{some([repr(column.heading) for column in self.more_labels])} as labels")
        used += [repr(column.heading) for column in also_read if column and column.values]
        taken = {*self.used.values(), *self.more_labels, *also_read}
        others = [c for c in sheet.columns if c not in taken and (c.heading or c.values)]
        ignored = some([repr(column.heading) for column in others], 40) or "none"
        return f"Columns used: {', '.join(used)}. Ignored: {ignored}."


def mapped_roles(sheet: Sheet, mapped: Mapping[str, str]) -> Roles:
    headings = [column.heading for column in sheet.columns]

    def named(heading: str) -> list[Column]:
        if places := places_of(heading, headings):
            return [sheet.columns[place] for place in places]
        raise DataError(
            f"--columns names {heading!r}, but the headings are {some([*map(repr, headings)], 20)}"
        )

    roles = Roles({}, [column for column in sheet.columns if column.values])
    for role, heading in mapped.items():
        if role not in ROLES:
            raise DataError(f"--columns has no role {role!r}; the roles are {', '.join(ROLES)}")
        if role == "ignore":
            ignored = [column for each in heading.split("+") for column in named(each)]
            roles.spare = [column for column in roles.spare if column not in ignored]
        elif len(columns := named(heading)) > 1:
            raise DataError(f"two columns are headed {heading!r}; remove one")
        else:
            roles.take(role, columns[0])
    return roles


def _decides(first: Column, second: Column) -> bool:
    """Whether rows alike in `first` are alike in `second`, wherever `first` is filled in."""
    keys, values = spellings(first.cells), spellings(second.cells)
    pairs = {(keys[a], values[b]) for a, b in zip(first.cells, second.cells, strict=True) if a}
    return len(pairs) == len(dict(pairs))


def _agrees(role: str, chosen: Column, rival: Column) -> bool:
    """Whether using `chosen` loses nothing that `rival` says."""
    if role == "path":
        return True
    if role == "group":
        return len(rival.values) == 1 or _decides(rival, chosen)
    if role in TIME_ROLES and (rank(rival.heading, role) or 0) < NOT_SECONDS:
        return chosen.cells == rival.cells
    if role == "label" and len(rival.values) == 1 < len(chosen.values):
        return True
    return _decides(rival, chosen) and _decides(chosen, rival)


def _which(role: str, first: Column, second: Column) -> DataError:
    return DataError(
        f"the columns {first.heading!r} and {second.heading!r} disagree, and either could be the "
        f"{role}. Say which with --columns '{role}={first.heading}' or '{role}={second.heading}'"
    )


def choose(roles: Roles, role: str, candidates: list[Column], *, may_ask: bool = True) -> None:
    """Give `role` to the best candidate. One headed with the role's own name needs no defence."""
    if role in roles.used or not candidates:
        return
    chosen, *rivals = candidates
    for rival in rivals:
        if rival.key == chosen.key and rival.cells != chosen.cells and role != "duration":
            raise DataError(f"two columns are headed {chosen.heading!r}; remove one")
        is_clear = chosen.key == role and rival.key != f"{role}s"
        if may_ask and not is_clear and not _agrees(role, chosen, rival):
            raise _which(role, chosen, rival)
    roles.take(role, chosen)


def _choose_times(roles: Roles) -> None:
    choose(roles, "start", roles.candidates("start"))
    if "start" not in roles.used:  # An offset ends a clip only beside an onset.
        offsets = [c for c in roles.candidates("end") if re.match("offset(?!time)", c.key)]
        choose(roles, "start", offsets)
    if "duration" not in roles.used:
        choose(roles, "end", roles.candidates("end"))
    elif "start" not in roles.used:
        raise DataError("a duration needs a start; name it with --columns start=HEADING")
    end = roles.used.get("end")
    if "start" in roles.used and (end is None or not all(end.cells)):
        choose(roles, "duration", roles.candidates("duration"))


def _choose_fold_or_split(roles: Roles, sheet: Sheet) -> None:
    if "fold" in roles.used and "split" in roles.used:
        raise DataError("--columns can name a fold or a split, but not both")
    if "fold" in roles.used or "split" in roles.used:
        return
    # Under a heading such as `set`, one value throughout says nothing unless it is a split's name.
    headed = [
        column
        for column in roles.candidates("split")
        if len(set(column.cells)) > 1 or split_named(column.cells[0])
    ]
    by_content = [column for column in roles.spare if holds_split(column) and column not in headed]
    choose(roles, "split", headed + by_content)
    split = roles.used.get("split")
    if split is None or len(set(split.cells)) == 1:
        choose(roles, "fold", roles.candidates("fold"))
    elif folds := roles.candidates("fold"):
        # Folds that only divide the training rows leave no doubt about what is to be scored.
        pairs = set(zip(folds[0].cells, splits_in(split, sheet.lines), strict=True))
        tested = {fold for fold, name in pairs if name == "test"}
        if len(folds[0].values) > 1 and tested & {fold for fold, name in pairs if name != "test"}:
            raise DataError(
                f"both {folds[0].heading!r} and {split.heading!r} say which rows to score. Give "
                f"--columns 'split={split.heading}' to score its test rows, or "
                f"'fold={folds[0].heading}' to cross-validate over all rows"
            )


def _choose_group(roles: Roles) -> None:
    paths = roles.used.get("path")
    if paths is None:
        return
    candidates = roles.candidates("group") or [
        column
        for column in roles.spare
        if _ORIGINS.fullmatch(column.key) and len(column.values) > 1 and not _decides(column, paths)
    ]
    # With given folds, groups only serve to report leaks.
    choose(roles, "group", candidates, may_ask=not {"fold", "split"} & set(roles.used))


def _one_hot_columns(roles: Roles) -> list[Column]:
    """The columns of yes and no that are each headed with a class."""
    flags = [
        column
        for column in roles.spare
        if column.key
        and column.is_flag
        and column.key not in ("group", "channel", "chan")
        and not FILTER.fullmatch(column.key)
        and all(rank(column.heading, role) is None for role in ("fold", "split", *TIME_ROLES))
        and (column.key == "train" or not holds_split(column))  # Alone, it is a vehicle.
    ]
    if any(column.key == "test" for column in roles.spare):
        flags = [column for column in flags if column.key != "train"]
    return flags if len(flags) > 1 else []


def assign_roles(sheet: Sheet, mapped: Mapping[str, str]) -> Roles:
    """Each role's column: as the user `mapped` it, or else by its heading."""
    roles = mapped_roles(sheet, mapped)
    choose(roles, "path", roles.candidates("path"))
    if "label" not in roles.used and all(column.is_flag for column in roles.candidates("label")):
        roles.add_labels(_one_hot_columns(roles))
    if not roles.more_labels:
        choose(roles, "label", roles.candidates("label"))
    _choose_times(roles)
    _choose_fold_or_split(roles, sheet)
    _choose_group(roles)
    return roles
