"""Events as a Raven selection table."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from lscnet_jax.evaluation.event_scores import Timed
from lscnet_jax.reporting.tables import inert, one_line

_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
    "Begin Path\tFile Offset (s)\tAnnotation\tProbability\n"
)
_ROW = re.compile(
    rb"\d+\tSpectrogram 1\t1\t(\d+\.\d{6}\t){2}(\d+\.\d\t){2}[^\t]+\t\d+\.\d{6}\t[^\t]+\t"
    rb"\d\.\d{4}\r?\n"
)


class Detection(Timed, Protocol):
    @property
    def probability(self) -> float: ...


def selection_table(
    events: Mapping[str, Sequence[Detection]],
    lengths_s: Mapping[str, float],
    *,
    low_hz: float,
    high_hz: float,
) -> str:
    """The `events` of each path, for the files of `lengths_s` opened in that order.

    As in Raven, `Begin Time` runs on through the files, and `File Offset` starts again in each.
    """
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    band_hz = (f"{low_hz:.1f}", f"{high_hz:.1f}")
    number, origin_s = 0, 0.0
    for path, length_s in lengths_s.items():
        file = one_line(str(Path(path).absolute()))
        for event in sorted(events.get(path, ()), key=lambda e: (e.start_s, e.end_s, e.label)):
            number += 1
            times_s = (f"{origin_s + event.start_s:.6f}", f"{origin_s + event.end_s:.6f}")
            place = (*times_s, *band_hz, file, f"{event.start_s:.6f}")
            label = inert(one_line(event.label))
            writer.writerow((number, "Spectrogram 1", 1, *place, label, f"{event.probability:.4f}"))
        origin_s += length_s
    return _HEADER + text.getvalue()


def is_selection_table(file: IO[bytes]) -> bool:
    """Raven saves times with more decimals, so a table that was corrected there is not ours."""
    header = file.readline(2 * len(_HEADER))
    return header.rstrip(b"\r\n") == _HEADER.rstrip().encode() and all(map(_ROW.fullmatch, file))
