from pathlib import Path

from lscnet_jax.reporting.timelines import folder_tables


def timeline_folder(recordings, events):
    """A folder with the two tables that `predict --timeline` would write for these rows."""
    Path("found").mkdir(exist_ok=True)
    for name, content in folder_tables(recordings, events).items():
        Path("found", name).write_bytes(content)
    return "found"
