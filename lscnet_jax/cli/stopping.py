"""Making Ctrl-C and SIGTERM end the command, wherever they find it.

A signal raises an exception, so that the job cleans up. But Python drops exceptions in callbacks
and `__del__`, and libraries catch them or raise others. Then the process exits without cleaning
up, which loses nothing that `kill -9` would not.
"""

import contextlib
import os
import queue
import signal
import sys
import threading
import time
from types import FrameType
from typing import NoReturn

from lscnet_jax.errors import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_CLEANUP_SECONDS = 2


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


class StopSignals:
    """Takes over the process's stop signals. `farewell` is printed when one ends it."""

    def __init__(self) -> None:
        self.farewell = ""
        self.is_success = False
        """For a command that runs until it is stopped."""
        self.received: int | None = None
        self._alarm = queue.SimpleQueue[int]()  # Unlike an event, safe to use in a handler.
        self._report_unraisable, sys.unraisablehook = sys.unraisablehook, self._on_unraisable
        threading.Thread(target=self._exit_when_overdue, daemon=True).start()
        for number in _SIGNALS:
            signal.signal(number, self._on_signal)
        # After a sudden exit, a helper process frees the workers' locks. It need not say so.
        os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # An extension module that is interrupted as it loads may abort, or print a traceback.
        if self.received or _is_importing(frame):
            self.exit(number)
        self.received = number
        self._alarm.put(number)
        raise Interrupted(number)

    def _on_unraisable(self, unraisable: sys.UnraisableHookArgs) -> None:
        if self.received:
            self.exit(self.received)
        self._report_unraisable(unraisable)

    def _exit_when_overdue(self) -> None:
        number = self._alarm.get()
        time.sleep(_CLEANUP_SECONDS)
        self.exit(number)

    def exit(self, number: int) -> NoReturn:
        """End at once, and do not wait for a thread that is in the middle of a long recording."""
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            os.write(2, os.fsencode(self.farewell))
            sys.stdout.flush()
        os._exit(0 if self.is_success else 128 + number)

    def release(self) -> None:
        """The job is over: a signal during Python's own shutdown simply ends it."""
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
