"""The review page: one file that holds its script, style, sounds and pictures."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources

from lscnet_jax.datasets.labels import as_text
from lscnet_jax.reporting.pages import render
from lscnet_jax.reviewing.excerpts import Excerpt
from lscnet_jax.reviewing.items import Item, Selection
from lscnet_jax.system.files import digest

_SCRIPTS = ("marks.js", "saving.js", "precision.js", "player.js", "review.js")


def _asset(name: str) -> str:
    return resources.files("lscnet_jax.reviewing").joinpath("assets", name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _item_json(item: Item, excerpt: Excerpt) -> dict[str, object]:
    return {
        # By content, so that marks still fit when the page is made again with other items.
        "key": digest([item.path, item.start_s, item.end_s, item.label]),
        "path": as_text(item.path),
        "start": item.start_s,
        "end": item.end_s,
        "label": item.label,
        "probability": item.probability,
        "stratum": item.stratum,
        "doubt": item.doubt,
        "guess": item.guess,
        "guessProbability": item.guess_probability,
        "excerpt": {
            "start": excerpt.start_s,
            "end": excerpt.end_s,
            "itemEnd": excerpt.item_end_s,
            "ticks": excerpt.ticks,
        },
    }


def review_page(
    selection: Selection, shown: Sequence[tuple[Item, Excerpt]], identity: str, table_name: str
) -> str:
    """`identity` keeps this page's marks apart from those of others in the same browser."""
    script = "\n".join(map(_asset, _SCRIPTS))
    content = {
        "identity": identity,
        "tableName": table_name,
        "classes": selection.classes,
        "strata": [stratum._asdict() for stratum in selection.strata or []],
        "items": [_item_json(item, excerpt) for item, excerpt in shown],
    }
    return render(
        "review.html",
        selection=selection,
        shown=len(shown),
        content=content,
        media=[(_base64(excerpt.jpeg), _base64(excerpt.webm)) for _, excerpt in shown],
        style=_asset("review.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )
