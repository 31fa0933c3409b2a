"""One table as terminal text, Markdown, CSV or LaTeX. In each, users' text stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

Cell = str | int | float
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
_LATEX |= {"[": "{[}", "*": "{*}"} | {character: f"\\{character}" for character in "&%$#_{}"}


def one_line(cell: Cell) -> str:
    """A cell without the control characters that would break a row or steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(cell))


def as_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def percent(value: float | None, spread: float | None = None) -> str:
    if value is None:
        return "-"
    # Rounded twice, or 96.75 shows as 96.7 or 96.8 by the order in which it was summed.
    return f"{round(100 * value, 6):.1f}%" + ("" if spread is None else f" ± {100 * spread:.1f}")


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text if c > "\u10ff")


def inert(cell: Cell) -> Cell:
    """A spreadsheet reads a leading apostrophe as "this is text", and not a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def _lines(self) -> list[list[str]]:
        return [[one_line(cell) for cell in row] for row in (self.header, *self.rows)]

    def text(self) -> str:
        lines = self._lines()
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        padded = (
            [c + " " * (w - _width(c)) for c, w in zip(r, widths, strict=True)] for r in lines
        )
        return "".join("  ".join(row).rstrip() + "\n" for row in padded)

    def markdown(self) -> str:
        lines = [[as_markdown(cell) for cell in row] for row in self._lines()]
        lines.insert(1, ["---"] * len(self.header))
        return "".join(f"| {' | '.join(row)} |\n" for row in lines)

    def csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows(map(inert, row) for row in (self.header, *self.rows))
        return text.getvalue()

    def latex(self) -> str:
        escape = str.maketrans(_LATEX)
        header, *rows = (" & ".join(c.translate(escape) for c in r) + r" \\" for r in self._lines())
        columns = "l" + "r" * (len(self.header) - 1)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
        return "\n".join([*lines, r"\end{tabular}", ""])
