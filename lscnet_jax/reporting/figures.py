"""Matplotlib figures in one style, without a display or lasting global state."""

import base64
import contextlib
import io
import re
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from lscnet_jax.store.outputs import PICTURE_MARK

_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # A dollar in a class name is only a dollar.
    "svg.fonttype": "none",  # The browser draws the text, in any script.
    "svg.hashsalt": "lscnet",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Comment": PICTURE_MARK}},
    "svg": {"metadata": {"Creator": PICTURE_MARK, "Date": None}},
    "pdf": {"metadata": {"Creator": PICTURE_MARK}},
    "jpg": {"pil_kwargs": {"comment": PICTURE_MARK}},
}
_MISSING_GLYPHS = "Glyph .* missing|Matplotlib currently does not support"
_drawing = threading.RLock()


@contextlib.contextmanager
def _our_style() -> Iterator[None]:
    """Matplotlib's settings and the warning filters belong to the whole process.

    So threads take turns, and each undoes its own changes only: `rc_context` and `catch_warnings`
    would also undo what another thread has set meanwhile.
    """
    with _drawing:
        before: Any = {name: matplotlib.rcParams[name] for name in _STYLE}
        filters: Any = warnings.filters
        ours = ("ignore", re.compile(_MISSING_GLYPHS), UserWarning, None, 0)
        filters.insert(0, ours)
        try:
            matplotlib.rcParams.update(_STYLE)
            yield
        finally:
            matplotlib.rcParams.update(before)
            with contextlib.suppress(ValueError):
                filters.remove(ours)


@contextlib.contextmanager
def new_figure(width_inches: float, height_inches: float) -> Iterator[Figure]:
    """Draw and save the figure inside this block."""
    with _our_style():
        yield Figure((width_inches, height_inches), dpi=110, layout="constrained")


def encoded(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, **_SAVE_OPTIONS[kind])
    return content.getvalue()


def data_address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def short(name: str, most: int = 28) -> str:
    """A name that fits an axis, and holds nothing that SVG forbids."""
    name = "".join(character if character.isprintable() else "?" for character in name)
    return name if len(name) <= most else f"{name[: most - 1]}…"
