"""Given splits: which clips the data itself sets aside for training, validation and testing."""

import re
from collections import Counter
from collections.abc import Sequence

from lscnet_jax.datasets.sheet import Column, heading_key, yes_or_no
from lscnet_jax.errors import DataError

_WORDS = {
    "train": "train training trn learn learning trainval",
    "validation": "validation val valid validate validating",
    "dev": "dev devel develop development",
    "test": "test testing tst eval evaluation evaluate holdout heldout",
}
_SPLITS = {word: split for split, words in _WORDS.items() for word in words.split()}
# Too short to tell a split by, but clear in a column known to hold one.
_SHORT = {"tr": "train", "va": "validation", "cv": "validation", "te": "test", "tt": "test"}


def split_named(name: str) -> str | None:
    """ "train", "validation", "dev" or "test", if `name` is a usual word for one."""
    return _SPLITS.get(re.sub(r"(set|data|split|audio|files)$", "", heading_key(name)))


def _flagged_split(column: Column) -> str | None:
    """The split that a column of yes and no, such as `is_test`, marks."""
    split = split_named(re.sub(r"^(is|in|for|usefor)", "", column.key))
    return split if split and column.is_flag else None


def holds_split(column: Column) -> bool:
    """Whether a column's content is a split, whatever its heading."""
    if _flagged_split(column):
        return not column.key.endswith("valid")  # Which may as well mean "usable".
    if len(column.values) > len(_SPLITS):
        return False
    named = [split_named(value) for value in column.values]
    return len(set(named) - {None}) > 1 and named.count(None) <= 1


def splits_in(column: Column, lines: Sequence[int]) -> list[str]:
    """Each row's split, as `split_named` calls it."""
    if flagged := _flagged_split(column):
        other = "test" if flagged == "train" else "train"
        named = {value: flagged if yes_or_no(value) else other for value in set(column.cells)}
    else:
        named = {v: split_named(v) or _SHORT.get(v.casefold(), "") for v in set(column.cells)}
    splits = [named[cell] for cell in column.cells]
    if "" in splits:
        row = splits.index("")
        raise DataError(
            f"line {lines[row]}: {column.cells[row]!r} in column {column.heading!r} is not train, "
            f"validation or test. Correct it, or give --columns 'fold={column.heading}' to "
            f"cross-validate over its values, or 'ignore={column.heading}'"
        )
    return splits


def settle_splits(splits: Sequence[str], notes: list[str]) -> list[str] | None:
    """Each clip's "train", "validation" or "test". None unless some train and some are scored."""
    present = set(splits)
    meaning = {split: split for split in present}
    if "dev" in present:
        # Beside an evaluation set alone, the development set is what one trains on.
        meaning["dev"] = "validation" if "train" in present else "train"
    if "train" not in meaning.values() or len(present) == 1:
        notes.append(
            f"The given split is not used, since it has only {' and '.join(sorted(present))} clips."
        )
        return None
    if "test" not in present:
        meaning = {split: "train" if split == "train" else "test" for split in present}
        notes.append("The given split has no test clips, so its validation clips are the test set.")
    settled = [meaning[split] for split in splits]
    sizes = ", ".join(f"{count:,} {split}" for split, count in sorted(Counter(settled).items()))
    notes.append(f"The data gives its own split, in clips: {sizes}.")
    return settled
