"""What has happened to a data set since a run was begun on it."""

from collections import defaultdict, deque
from collections.abc import Iterator

from lscnet_jax.store.catalog import Catalog
from lscnet_jax.system.progress import some


def positions_in(current: Catalog, stored: Catalog) -> list[int] | None:
    """Where each stored clip is now, or None unless both hold the same audio and labels."""
    places: dict[tuple[str, object], deque[int]] = defaultdict(deque)
    for place, entry in enumerate(current.entries):
        places[entry.fingerprint, entry.said].append(place)
    positions = []
    for entry in stored.entries:
        if not (same := places[entry.fingerprint, entry.said]):
            return None
        positions.append(same.popleft())
    is_whole = len(positions) == len(current.entries) and current.classes == stored.classes
    return positions if is_whole else None


def _counted(examples: list[str], noun: str, verb: str) -> Iterator[str]:
    if examples:
        yield f"{len(examples)} {noun}{'s' * (len(examples) > 1)} {verb} ({some(examples, 3)})"


def describe_changes(stored: Catalog, current: Catalog) -> list[str]:
    """A phrase for each kind of change, with examples. Empty if a run would be the same."""
    if stored.identity() == current.identity():
        return []
    unmatched = {entry.id: entry for entry in current.entries}
    pairs = [(old, unmatched.pop(old.id)) for old in stored.entries if old.id in unmatched]
    paired_ids = {old.id for old, _ in pairs}
    # A clip that was moved to another class's folder is known by its audio.
    by_audio = {entry.fingerprint: entry for entry in unmatched.values()}
    removed = []
    for old in (entry for entry in stored.entries if entry.id not in paired_ids):
        if new := by_audio.pop(old.fingerprint, None):
            pairs.append((old, unmatched.pop(new.id)))
        else:
            removed.append(old.id)

    relabelled = [
        f"{old.id} from {stored.names_of(old)} to {current.names_of(new)}"
        for old, new in pairs
        if stored.names_of(old) != current.names_of(new)
    ]
    same_labels = (pair for pair in pairs if stored.names_of(pair[0]) == current.names_of(pair[1]))
    remarked = [old.id for old, new in same_labels if old.said[1:] != new.said[1:]]
    edited = [old.id for old, new in pairs if old.fingerprint != new.fingerprint]
    causes = [
        *_counted(relabelled, "label", "changed"),
        *_counted(remarked, "clip", "changed in annotations"),
        *_counted(edited, "clip", "changed in audio"),
        *_counted(list(unmatched), "clip", "added"),
        *_counted(removed, "clip", "removed"),
    ]
    # Made folds shift with any of the above, so they are named only where they are the cause.
    moved = [
        f"{old.id} from {old.fold} to {new.fold}" for old, new in pairs if old.fold != new.fold
    ]
    return causes or list(_counted(moved, "clip", "changed fold")) or ["the clips' order changed"]
