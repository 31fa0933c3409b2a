"""Running one parsed command, and turning its errors into a message and a status."""

import logging
import os
import sys
import traceback
from argparse import Namespace

from lscnet_jax.errors import LscnetError


def execute(arguments: Namespace) -> int:
    from lscnet_jax import tune_process
    from lscnet_jax.cli import commands
    from lscnet_jax.system import hosts

    log, handler = logging.getLogger("lscnet_jax"), logging.StreamHandler()
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.WARNING if arguments.quiet else logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs what it then raises.
    try:
        tune_process(getattr(arguments, "cache", None))
        return getattr(commands, arguments.command)(arguments)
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
