"""Which column of a table plays which role."""

import re

from lscnet_jax.errors import DataError

ROLES = ("path", "label", "fold", "split", "group", "start", "end", "duration", "ignore")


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
