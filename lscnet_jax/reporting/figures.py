"""Matplotlib figures in one style, without a display or global state."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # A dollar in a class name is only a dollar.
    "svg.fonttype": "none",  # The browser draws the text, in any script.
    "svg.hashsalt": "lscnet",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextlib.contextmanager
def new_figure(width_inches: float, height_inches: float) -> Iterator[Figure]:
    """Draw and save the figure inside this block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure((width_inches, height_inches), dpi=110, layout="constrained")


def encoded(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, metadata={"Date": None} if kind == "svg" else None)
    return content.getvalue()


def data_address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def short(name: str, most: int = 28) -> str:
    """A name that fits an axis, and holds nothing that SVG forbids."""
    name = "".join(character if character.isprintable() else "?" for character in name)
    return name if len(name) <= most else f"{name[: most - 1]}…"
