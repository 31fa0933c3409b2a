"""The `lscnet` command: parse, call, print. Little is loaded before Ctrl-C is taken care of."""

import gc
import shlex
import signal
import sys
from typing import NoReturn

from lscnet_jax.cli.stopping import StopSignals
from lscnet_jax.errors import Interrupted

_RESUMABLE = ("train", "prepare", "ablate")


def run(argv: list[str]) -> int:
    """Run a command and return its exit status."""
    from lscnet_jax.cli.arguments import parse
    from lscnet_jax.cli.running import execute

    return execute(parse(argv))


def main(command: str | None = None) -> NoReturn:
    """The entry point. A script that stands for one command passes its name."""
    stop = StopSignals()
    argv = [*([command] if command else []), *sys.argv[1:]]
    stop.is_success = argv[:1] == ["listen"]
    if argv and (argv[0] in _RESUMABLE or "--timeline" in argv):
        again = shlex.join(sys.orig_argv if sys.argv[0].endswith(".py") else sys.argv)
        stop.farewell = f"\nStopped, with the work so far saved. To resume:\n  {again}\n"
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    # Importing JAX makes many lasting objects. Searching them for garbage, as they come and
    # again at the exit, only slows a short command.
    gc.set_threshold(100_000)
    try:
        status = run(argv)
        stop.release()
    except KeyboardInterrupt as error:
        stop.exit(error.number if isinstance(error, Interrupted) else signal.SIGINT)
    finally:
        if stop.received:  # A library caught our exception, and raised another or none.
            stop.exit(stop.received)
    gc.freeze()
    sys.exit(status)
