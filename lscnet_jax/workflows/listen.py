"""Events in live audio, announced as they start and as they end."""

import json
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lscnet_jax.audio.sources import STANDARD_INPUT, open_source
from lscnet_jax.config import parts
from lscnet_jax.errors import AudioError, DataError, Interrupted
from lscnet_jax.inference.classifier import Classifier
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.interrupts import deferred_signals
from lscnet_jax.system.progress import log
from lscnet_jax.tasks.events import Event

_ANY_RATE_HZ = 16000


class Notice(NamedTuple):
    """That an event has started or ended. Times count from the first sample."""

    start_s: float
    end_s: float | None
    """None as the event starts."""
    label: str
    probability: float
    """The highest so far."""


def print_notice(notice: Notice) -> None:
    fields = notice._replace(probability=round(notice.probability, 4))._asdict()
    known = {name: value for name, value in fields.items() if value is not None}
    print(json.dumps({"event": "start" if notice.end_s is None else "end"} | known), flush=True)


class _Announcer:
    """Gives each event one notice of its start, and then one of its end."""

    def __init__(self, announce: Callable[[Notice], object]) -> None:
        self._announce = announce
        self._sounding: set[str] = set()

    def _start(self, event: Event) -> None:
        if event.label not in self._sounding:
            self._sounding.add(event.label)
            self._announce(Notice(event.start_s, None, event.label, event.probability))

    def update(self, ended: Sequence[Event], still_open: Sequence[Event] = ()) -> None:
        for event in ended:
            self._start(event)  # It may have begun in the same block.
            self._sounding.remove(event.label)
            self._announce(Notice(*event))
        for event in still_open:
            self._start(event)


def listen(
    source: PathLike | None = None,
    model: PathLike | None = None,
    *,
    rate: int | None = None,
    fold: str | None = None,
    threshold: float | None = None,
    closed_set: bool = False,
    announce: Callable[[Notice], object] = print_notice,
    code: parts.Code = None,
    cache: PathLike | None = None,
) -> None:
    """Call `announce` as each event starts and ends; by default, print a line of JSON.

    `source` is `-` for standard input, a file or a named pipe, or None for the microphone. `rate`
    is that of raw PCM or the microphone, in Hz. However listening ends, the open events end
    first. After Ctrl-C or SIGTERM it then raises `KeyboardInterrupt`.
    """
    path = None if source is None else os.path.expanduser(source)  # noqa: PTH111
    name = {None: "the microphone", STANDARD_INPUT: "standard input"}.get(path, path)
    classifier = Classifier.load(model, fold=fold, code=code, cache=cache)
    # A first stream compiles the model. Do that now, and not while audio waits in the pipe.
    classifier.stream(_ANY_RATE_HZ, threshold=threshold, closed_set=closed_set)

    def heed_stop() -> None:
        if signals:
            raise Interrupted(signals[0])

    try:
        with deferred_signals() as signals, open_source(path, rate, heed_stop) as (rate_hz, blocks):
            if rate not in (None, rate_hz):
                log.warning("The audio says that it is at %d Hz, so --rate is not used.", rate_hz)
            log.info("Listening to %s at %d Hz.", name, rate_hz)
            stream = classifier.stream(rate_hz, threshold=threshold, closed_set=closed_set)
            announcer = _Announcer(announce)
            try:
                for block in blocks:
                    announcer.update(stream.push(block), stream.open_events)
            finally:
                announcer.update(stream.close())
    except AudioError as error:
        raise DataError(f"Cannot listen to {name}: {error}") from None
