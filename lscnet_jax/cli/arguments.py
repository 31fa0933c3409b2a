"""The command line's flags."""

import argparse
import re
from collections.abc import Callable

Parser = argparse.ArgumentParser
_DATA_HELP = (
    "demo, esc10, esc50, urbansound8k, or a path: an official release, a folder a class, "
    "a table, annotations, or prepared shards; may be repeated"
)


def _folds(text: str) -> list[str] | None:
    if not (folds := [fold.strip() for fold in text.split(",") if fold.strip()]):
        raise argparse.ArgumentTypeError("name at least one fold, or say none")
    return {"none": [], "all": None}.get(text.lower(), folds)


def _reading(parser: Parser) -> None:
    parser.add_argument(
        "--columns", metavar="ROLE=HEADING,...", help="as in label=species,ignore=category"
    )
    parser.add_argument("--skip-bad", action="store_true", help="leave out and record bad audio")


def _task(parser: Parser) -> None:
    parser.add_argument(
        "--task", choices=("single", "multi", "events"), help="default: as the data shows"
    )


def _data(parser: Parser) -> None:
    parser.add_argument("--data", action="append", help=f"{_DATA_HELP} (default: demo)")
    parser.add_argument(
        "--config", help="quick, best, paper, narrow or a file (default: quick, fitted to the data)"
    )
    parser.add_argument(
        "--background",
        nargs="+",
        action="extend",
        metavar="AUDIO",
        help="the site's own sound, with none of the classes",
    )
    _task(parser)
    parser.add_argument(
        "--group-by",
        metavar="REGEX",
        help="read each clip's group from its name; none for no groups",
    )
    _reading(parser)
    parser.epilog = "Change any setting with --config.SECTION.NAME=VALUE: --config.train.epochs=80"
    parser.set_defaults(takes_overrides=True)


def _code(parser: Parser) -> None:
    parser.add_argument(
        "--code",
        action="append",
        metavar="PATH",
        help="a Python file or folder with a stored model's own parts; may be repeated",
    )


def _start(parser: Parser) -> None:
    parser.add_argument(
        "--init-from",
        metavar="MODEL",
        help="efficientat, efficientat-mn10, FILE.pt, a work folder, a bundle, or bundled",
    )
    _code(parser)


def _hosts(parser: Parser) -> None:
    group = parser.add_argument_group("several hosts")
    group.add_argument("--distributed", action="store_true", help="detect Slurm or Cloud TPU")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="the address of host 0")
    group.add_argument("--hosts", type=int, metavar="N", help="how many hosts there are")
    group.add_argument("--host-index", type=int, metavar="I", help="this host's number, from 0")


def _paths(parser: Parser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="audio files or folders")


def _deciding(parser: Parser) -> None:
    parser.add_argument(
        "--threshold", type=float, metavar="P", help="least probability (default: the model's own)"
    )
    parser.add_argument("--closed-set", action="store_true", help="never say unknown")


def _model(parser: Parser) -> None:
    parser.add_argument(
        "--model",
        help="a work folder, a bundle, efficientat or FILE.pt (default: the bundled ESC-10 model)",
    )
    parser.add_argument(
        "--fold", help="use only the work folder's model that was tested on this fold"
    )
    _code(parser)


def _train(parser: Parser) -> None:
    """Cross-validate on a data set and write a report. The same command resumes."""
    _data(parser)
    parser.add_argument("--workdir", help="the run's folder (default: one below runs/)")
    parser.add_argument("--folds", type=_folds, help="test folds, as in 1,2; none for only a refit")
    parser.add_argument("--refit", action="store_true", help="add a model trained on all the data")
    _start(parser)
    _hosts(parser)


def _prepare(parser: Parser) -> None:
    """Extract features into TFRecord shards."""
    _data(parser)
    parser.add_argument("--out", metavar="DIR", help="write the shards here, not in the cache")
    parser.add_argument("--init-from", metavar="MODEL", help="extract the features that it takes")
    _hosts(parser)


def _evaluate(parser: Parser) -> None:
    """Score a run on its folds again, or any model on other data."""
    parser.add_argument("--workdir", "--model", required=True, help="a work folder, or a bundle")
    _code(parser)
    parser.add_argument("--data", action="append", help=_DATA_HELP)
    parser.add_argument("--events", action="store_true", help="score timelines against annotations")
    _task(parser)
    _reading(parser)
    parser.add_argument("--format", choices=("table", "json"), default="table")


def _predict(parser: Parser) -> None:
    """Label audio files, or find the events in long ones."""
    _paths(parser)
    _model(parser)
    parser.add_argument("--format", choices=("table", "csv", "json", "raven"), default="table")
    parser.add_argument(
        "--timeline", action="store_true", help="find events; the same command resumes"
    )
    _deciding(parser)
    parser.add_argument("--out", metavar="DIR", help="for output files (timelines: timelines/)")


def _listen(parser: Parser) -> None:
    """Announce events in live audio, as lines of JSON."""
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="- for standard input, a file or a named pipe (default: the microphone)",
    )
    _model(parser)
    parser.add_argument(
        "--rate", type=int, metavar="HZ", help="of raw mono 16-bit PCM, or of the microphone"
    )
    _deciding(parser)


def _review(parser: Parser) -> None:
    """Write a page on which you confirm, reject or relabel what a model found."""
    parser.add_argument(
        "events",
        metavar="EVENTS_OR_WORKDIR",
        help="a timeline folder, a table of events, or a work folder",
    )
    parser.add_argument("--out", metavar="PAGE.html", help="default: review.html")
    parser.add_argument("--max-items", type=int, metavar="N", help="on the page (default: 500)")
    parser.add_argument("--seed", type=int, metavar="N", help="draw another sample of the events")


def _summary(parser: Parser) -> None:
    """Count events by file, hour or day, as CSV and as a page with charts."""
    parser.add_argument("events", metavar="EVENTS", help="a timeline folder or a table of events")
    parser.add_argument("--by", choices=("file", "hour", "day"), help="default: file")
    parser.add_argument("--out", metavar="PAGE.html", help="also write a page")
    clock = parser.add_argument_group("by hour or day")
    clock.add_argument("--utc-offset", metavar="+HH:MM", help="of the results, and of local names")
    clock.add_argument("--names-utc-offset", metavar="+HH:MM", help="of the recorders' clock")
    clock.add_argument("--name-pattern", metavar="PATTERN", help="as in %%d%%m%%y_%%H%%M%%S")
    clock.add_argument("--per-recorder", action="store_true", help="give each its own rows")


def _tune(parser: Parser) -> None:
    """Fit a model's thresholds for events to annotated or reviewed audio."""
    parser.add_argument("--model", "--workdir", required=True, help="a work folder, or a bundle")
    parser.add_argument("--data", action="append", required=True, metavar="ANNOTATED")
    parser.add_argument("--out", required=True, metavar="BUNDLE")
    parser.add_argument(
        "--false-alarms-per-hour",
        type=float,
        metavar="N",
        help="keep to this rate (default: the best F1)",
    )
    _code(parser)
    _reading(parser)


def _embed(parser: Parser) -> None:
    """Write an embedding of each audio file."""
    _paths(parser)
    _model(parser)
    parser.add_argument("--out", required=True, metavar="FILE.npz")


def _ablate(parser: Parser) -> None:
    """Compare variants of the settings over folds and seeds."""
    parser.add_argument(
        "--study",
        required=True,
        help="depth, features, separation, blocks, noise, conditions, start or a file",
    )
    _data(parser)
    parser.add_argument("--workdir", help="the study's folder (default: one below runs/)")
    parser.add_argument("--folds", type=_folds, help="test folds, as in 1,2")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="runs of each variant")
    _start(parser)
    parser.add_argument("--noise-from", metavar="PATH", help="recordings for a study of noise")
    parser.add_argument(
        "--dry-run", action="store_true", help="list the runs and estimate the time"
    )


def _export(parser: Parser) -> None:
    """Write a model as a bundle, or as a program from waveform to probabilities."""
    parser.add_argument("--workdir", "--model", required=True, help="a work folder, or a bundle")
    _code(parser)
    parser.add_argument("--out", required=True, metavar="PATH")
    parser.add_argument(
        "--format",
        choices=("bundle", "stablehlo", "onnx"),
        help="default: by the extension of PATH",
    )
    parser.add_argument("--float16", action="store_true", help="store a bundle at half the size")
    parser.add_argument(
        "--all-outputs", action="store_true", help="add familiarity and a timeline to a program"
    )


def _plot(parser: Parser) -> None:
    """Draw the STFT and Mel spectrograms of audio files beside their parts."""
    parser.add_argument("paths", nargs="+", metavar="AUDIO")
    parser.add_argument("--out", required=True, metavar="FILE.png")
    parser.add_argument("--config", default="quick", help="a preset or a file, for its features")
    parser.set_defaults(takes_overrides=True)


def _cache(parser: Parser) -> None:
    """Show what the cache holds, or prune it."""
    parser.add_argument(
        "--prune", action="store_true", help="remove all that can be made again and is not in use"
    )
    parser.add_argument("--downloads", action="store_true", help="prune downloaded data sets too")


_COMMANDS: list[Callable[[Parser], None]] = [
    _train,
    _predict,
    _evaluate,
    _tune,
    _review,
    _summary,
    _listen,
    _prepare,
    _embed,
    _export,
    _ablate,
    _plot,
    _cache,
]


def _split_overrides(argv: list[str]) -> tuple[list[str], dict[str, str]]:
    rest, overrides, words = [], {}, list(reversed(argv))
    while words:
        if not (match := re.fullmatch(r"--config\.([^=]*)(=(.*))?", word := words.pop())):
            rest.append(word)
        elif match[2]:
            overrides[match[1]] = match[3]
        else:
            overrides[match[1]] = words.pop() if words and words[-1][:2] != "--" else "true"
    return rest, overrides


def _with_joined_offsets(argv: list[str]) -> list[str]:
    """Otherwise argparse takes the value in `--utc-offset -05:00` for a flag."""
    words: list[str] = []
    for word in argv:
        if words and re.fullmatch(r"--(names-)?utc-offset", words[-1]):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser(prog="lscnet", description="Train and use a small sound classifier.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in _COMMANDS:
        own = commands.add_parser(add.__name__[1:], help=add.__doc__, description=add.__doc__)
        own.set_defaults(takes_overrides=False)
        add(own)
        own.add_argument(
            "--cache", metavar="DIR", help="default: LSCNET_CACHE, else the user's cache"
        )
        own.add_argument("--quiet", action="store_true", help="show no progress")
    rest, overrides = _split_overrides(argv or ["--help"])
    arguments = parser.parse_args(_with_joined_offsets(rest))
    if overrides and not arguments.takes_overrides:
        parser.error(f"{arguments.command} takes no --config settings: a model has its own")
    arguments.overrides = overrides
    return arguments
