"""A timeline's picture: the level, and a lane for each class.

It is drawn straight into an array of palette indices. Matplotlib would take longer to draw a
minute of audio than the model takes to score it.
"""

import functools
import importlib.util
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from lscnet_jax.store.outputs import PICTURE_MARK
from lscnet_jax.tasks.timelines import Timeline

_MOST_LANES, _MOST_TICKS = 25, 12
_FLOOR_DB = -90
_TICK_STEPS_S = (0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14400)

# In pixels.
_LEFT, _COLUMNS, _RIGHT = 190, 1000, 30
_LEVEL_TOP, _LEVEL_HEIGHT, _LANES_TOP, _LANE_HEIGHT, _FOOT = 30, 72, 114, 22, 50
_TEXT_HEIGHT, _SCALE_WIDTH = 16, 120

# The palette runs from white to black, then through the blues, and ends with orange.
_GREY, _BLACK, _PALEST, _BLUES, _ORANGE = 25, 63, 64, 64, 128
_PALETTE = np.concatenate(
    [
        np.linspace((255, 255, 255), (0, 0, 0), _BLACK + 1),
        np.linspace((243, 248, 254), (107, 174, 214), _BLUES // 2),
        np.linspace((104, 171, 212), (8, 48, 107), _BLUES // 2),
        [(255, 140, 0)],
    ]
).astype(np.uint8)


@functools.cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Matplotlib's, which has more alphabets than Pillow's. Importing Matplotlib is slow."""
    spec = importlib.util.find_spec("matplotlib")
    path = Path((spec and spec.origin) or "").parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    if not path.exists():
        return ImageFont.load_default(12)
    return ImageFont.truetype(path, 12, layout_engine=ImageFont.Layout.BASIC)


@functools.lru_cache(1024)
def _lettering(text: str, most_width: int = _COLUMNS) -> np.ndarray:
    text = "".join(character if character.isprintable() else "?" for character in text[:200])
    while (width := round(_font().getlength(text)) + 1) > most_width:
        text = f"{text[:-2]}…"
    image = Image.new("L", (width, _TEXT_HEIGHT))
    ImageDraw.Draw(image).text((0, 0), text, _BLACK, _font())
    return np.asarray(image)


def _write(canvas: np.ndarray, letters: np.ndarray, x: int, middle_y: int, align: float) -> None:
    """`align` is 0 where `x` is the text's left edge, and 1 where it is the right."""
    top, left = middle_y - _TEXT_HEIGHT // 2, x - round(align * letters.shape[1])
    canvas[top : top + _TEXT_HEIGHT, left : left + letters.shape[1]] = letters


def _blue(probabilities: np.ndarray) -> np.ndarray:
    return _PALEST + np.rint(probabilities * (_BLUES - 1)).astype(np.uint8)


def _by_column(timeline: Timeline, values: np.ndarray) -> np.ndarray:
    """A column takes the maximum of its rows, so that a brief event stays visible."""
    times_s = np.arange(_COLUMNS) * timeline.edges_s[-1] / _COLUMNS
    return np.maximum.reduceat(values, np.searchsorted(timeline.edges_s[1:-1], times_s, "right"))


def _shown_classes(timeline: Timeline) -> list[int]:
    """Those with events come first, and then the most probable."""
    found = {event.label for event in timeline.events}
    claims = timeline.probabilities.max(axis=0) + [name in found for name in timeline.classes]
    return sorted(np.argsort(-claims, kind="stable")[:_MOST_LANES].tolist())


def _draw_level(canvas: np.ndarray, timeline: Timeline) -> None:
    depths = _by_column(timeline, timeline.peak_db) / _FLOOR_DB * _LEVEL_HEIGHT
    is_filled = np.arange(_LEVEL_HEIGHT)[:, None] >= np.minimum(depths, _LEVEL_HEIGHT - 1)
    canvas[_LEVEL_TOP : _LEVEL_TOP + _LEVEL_HEIGHT, _LEFT:-_RIGHT][is_filled] = _GREY
    for level_db in (0, _FLOOR_DB // 2, _FLOOR_DB):
        y = _LEVEL_TOP + _LEVEL_HEIGHT * level_db // _FLOOR_DB
        _write(canvas, _lettering(f"{level_db} dB"), _LEFT - 8, y, 1)


def _draw_lanes(canvas: np.ndarray, timeline: Timeline, shown: list[int]) -> None:
    shades = _blue(_by_column(timeline, timeline.probabilities[:, shown]))
    middles = {}
    for lane, index in enumerate(shown):
        top, name = _LANES_TOP + lane * _LANE_HEIGHT, timeline.classes[index]
        canvas[top : top + _LANE_HEIGHT - 1, _LEFT:-_RIGHT] = shades[:, lane]
        middles[name] = top + _LANE_HEIGHT // 2
        _write(canvas, _lettering(name, _LEFT - 12), _LEFT - 8, middles[name], 1)
    columns_per_s = _COLUMNS / timeline.edges_s[-1]
    for event in timeline.events:
        if y := middles.get(event.label):
            left, right = (_LEFT + int(s * columns_per_s) for s in (event.start_s, event.end_s))
            canvas[y - 2 : y + 2, left : max(right, left + 2)] = _ORANGE


def _draw_foot(canvas: np.ndarray, seconds: float) -> None:
    """The time axis and the key."""
    top = len(canvas) - _FOOT
    step_s = next((s for s in _TICK_STEPS_S if seconds / s <= _MOST_TICKS), _TICK_STEPS_S[-1])
    unit, unit_s = ("s", 1) if step_s < 60 else ("min", 60) if step_s < 3600 else ("h", 3600)
    canvas[top, _LEFT:-_RIGHT] = _BLACK
    for time_s in np.arange(seconds // step_s + 1) * step_s:
        x = _LEFT + round(time_s / seconds * (_COLUMNS - 1))
        canvas[top : top + 4, x] = _BLACK
        _write(canvas, _lettering(f"{time_s / unit_s:g} {unit}"), x, top + 14, 0.5)
    y, scale_x = top + 36, _LEFT + _COLUMNS - _SCALE_WIDTH - 12
    canvas[y - 2 : y + 2, _LEFT : _LEFT + 24] = _ORANGE
    _write(canvas, _lettering("Events"), _LEFT + 30, y, 0)
    _write(canvas, _lettering("Probability: 0"), scale_x - 4, y, 1)
    canvas[y - 6 : y + 6, scale_x : scale_x + _SCALE_WIDTH] = _blue(np.linspace(0, 1, _SCALE_WIDTH))
    _write(canvas, _lettering("1"), scale_x + _SCALE_WIDTH + 4, y, 0)


def timeline_png(timeline: Timeline) -> bytes:
    shown = _shown_classes(timeline)
    height = _LANES_TOP + len(shown) * _LANE_HEIGHT + _FOOT
    canvas = np.zeros((height, _LEFT + _COLUMNS + _RIGHT), np.uint8)
    _write(canvas, _lettering(Path(timeline.path or "").name), _LEFT, _LEVEL_TOP // 2, 0)
    _draw_level(canvas, timeline)
    _draw_lanes(canvas, timeline, shown)
    _draw_foot(canvas, float(timeline.edges_s[-1]))

    image, notes, content = Image.fromarray(canvas), PngInfo(), io.BytesIO()
    image.putpalette(_PALETTE.tobytes())
    notes.add_text("Comment", PICTURE_MARK)
    image.save(content, "PNG", pnginfo=notes, compress_level=1)
    return content.getvalue()
