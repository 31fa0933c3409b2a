"""Messages and progress bars. Both go to standard error, which leaves output for results."""

import logging
import sys
from collections.abc import Sequence

from tqdm import tqdm

log = logging.getLogger("lscnet_jax")


def progress(description: str, total: float | None, unit: str, initial: int = 0) -> tqdm:
    """A bar with the time left. Written to a log file, it is redrawn only twice a minute."""
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        initial=initial,
        delay=1,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        dynamic_ncols=True,
        disable=log.level > logging.INFO,
    )


def some(names: Sequence[str], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
