"""Taking over models that a neighbouring study or run has trained already."""

import contextlib
from collections.abc import Iterator

from etils import epath

from lscnet_jax.errors import StoreError
from lscnet_jax.store.run import Run, Split
from lscnet_jax.system.progress import log


def _equal_runs(run: Run, neighbourhood: epath.Path) -> Iterator[Run]:
    identity = run.identity()
    for pattern in (f"*/runs/{identity}", f"*-{identity[:6]}"):
        for folder in neighbourhood.glob(pattern):
            with contextlib.suppress(StoreError, OSError):
                if folder != run.folder and (other := Run.open(folder)).identity() == identity:
                    yield other


def lender_of(run: Run, split: Split, neighbourhood: epath.Path) -> Run | None:
    """An equal run in that folder, or in a study there, which has finished this model."""
    equal = _equal_runs(run, neighbourhood)
    return next((other for other in equal if other.outcome(split).is_sound()), None)


def borrow(run: Run, split: Split, lender: Run) -> None:
    """A copy, so that each study stays whole when the other is deleted."""
    theirs = lender.outcome(split)
    run.outcome(split).write(
        theirs.weights(), theirs.references(), theirs.held_out(), theirs.facts()
    )
    log.info("Took %s from the equal run %s.", split.name, lender.folder)
