"""The `lscnet` command: parse, call, print. Heavy modules load only once a command runs."""

import gc
import logging
import os
import shlex
import signal
import sys
import traceback
from typing import NoReturn

from lscnet_jax.cli.arguments import parse
from lscnet_jax.errors import Interrupted, LscnetError


def _stop(number: int, _frame: object) -> None:
    raise Interrupted(number)


def run(argv: list[str], program: list[str] | None = None) -> int:
    """Run a command and return its exit status. `program` is how to call it again."""
    arguments = parse(argv)
    from lscnet_jax import hosts
    from lscnet_jax.cli import commands

    log, handler = logging.getLogger("lscnet_jax"), logging.StreamHandler()
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.WARNING if arguments.quiet else logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs what it then raises.
    try:
        return getattr(commands, arguments.command)(arguments)
    except KeyboardInterrupt as stop:
        if arguments.command in ("train", "prepare", "ablate"):
            again = shlex.join(program or ["lscnet", *argv])
            print(f"\nStopped, with the work so far saved. To resume:\n  {again}", file=sys.stderr)
        return 128 + (stop.number if isinstance(stop, Interrupted) else signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (LscnetError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except Exception:
        if hosts.count() == 1:
            raise
        # A plain exit would wait minutes for hosts that are gone, or that are waiting for us.
        traceback.print_exc(limit=-1)
        print("error: a host failed. Run the same command on all hosts to resume.", file=sys.stderr)
        os._exit(1)


def main(command: str | None = None) -> NoReturn:
    """The entry point. A script that stands for one command passes its name."""
    signal.signal(signal.SIGTERM, _stop)
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    program = sys.orig_argv if sys.argv[0].endswith(".py") else sys.argv
    # Importing JAX makes many lasting objects. Searching them for garbage, as they come and
    # again at the exit, only slows a short command.
    gc.set_threshold(100_000)
    status = run([*([command] if command else []), *sys.argv[1:]], program)
    if status > 128:  # Do not wait for a thread that is in the middle of a long recording.
        sys.stdout.flush()
        os._exit(status)
    gc.freeze()
    sys.exit(status)
