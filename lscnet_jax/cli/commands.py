"""Each command: call its workflow, print the result, and return the exit status."""

import inspect
import json
import logging
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

import lscnet_jax
from lscnet_jax.errors import ConfigError
from lscnet_jax.evaluation.results import EventResults, Results
from lscnet_jax.reporting import summaries
from lscnet_jax.reporting.detections import event_table
from lscnet_jax.reporting.tables import Table, one_line
from lscnet_jax.system import hosts
from lscnet_jax.system.progress import log


def _options(arguments: Namespace, function: Callable[..., object]) -> dict[str, object]:
    """The flags that were given, as keyword arguments. A flag has its parameter's name."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    if arguments.takes_overrides:
        from lscnet_jax.config.presets import parse_overrides

        given["overrides"] = parse_overrides(arguments.overrides)
    return {name: given[name] for name in inspect.signature(function).parameters if name in given}


def _call[Result](function: Callable[..., Result], arguments: Namespace) -> Result:
    return function(**_options(arguments, function))


def _join_hosts(arguments: Namespace) -> None:
    explicit = (arguments.coordinator, arguments.hosts, arguments.host_index)
    if explicit == (None, None, None) and not arguments.distributed:
        return
    if explicit != (None, None, None) and (None in explicit or not 0 <= explicit[2] < explicit[1]):
        raise ConfigError(
            "Give --coordinator, --hosts N and a --host-index from 0 to N - 1 together."
        )
    from lscnet_jax.config.presets import load_config, parse_overrides

    # Fail before waiting for other hosts.
    load_config(arguments.config, parse_overrides(arguments.overrides))
    hosts.join(*explicit)
    if not hosts.is_primary():
        log.setLevel(logging.WARNING)


def _list_failures(errors: Mapping[str, object]) -> int:
    for path, error in errors.items():
        print(one_line(f"error: {path}: {error}"), file=sys.stderr)
    return 1 if errors else 0


def train(arguments: Namespace) -> int:
    _join_hosts(arguments)
    results = _call(lscnet_jax.train, arguments)
    if hosts.is_primary():
        # The command beside this interpreter works even where its environment is not activated.
        beside = Path(sys.executable).with_name("lscnet")
        program = [str(beside)] if beside.exists() else [sys.executable, "-m", "lscnet_jax"]
        print(summaries.describe(results))
        print(f"Report:  {results['workdir']}/report.html")
        print(f"Predict: {shlex.join([*program, 'predict', '--model', results['workdir']])} AUDIO")
    return 0


def prepare(arguments: Namespace) -> int:
    _join_hosts(arguments)
    shards = _call(lscnet_jax.prepare, arguments)
    if hosts.is_primary():
        catalog = shards.catalog
        for name, cause in catalog.skipped.items():
            log.warning("Skipped %s: %s", name, cause)
        log.info(
            "%d clips in %d folds (%s).",
            len(catalog.entries),
            len(catalog.folds),
            catalog.folding_in_words,
        )
        print(shards.folder)
    return 0


def evaluate(arguments: Namespace) -> int:
    results = _call(lscnet_jax.evaluate, arguments)
    if arguments.format == "json":
        print(json.dumps(results, indent=2))
    elif arguments.events:
        print(summaries.describe_events(cast(EventResults, results)).rstrip())
    else:
        print(summaries.describe(cast(Results, results), classes=True).rstrip())
    return 0


def tune(arguments: Namespace) -> int:
    tuned = _call(lscnet_jax.tune, arguments)
    print(Table(["Class", "Threshold"], list(tuned["thresholds"].items())).text())
    if tuned["before"] and tuned["after"]:
        print(f"Before:\n{event_table(tuned['before']).text()}")
        print(f"After, on the audio that was tuned on:\n{event_table(tuned['after']).text()}")
    print(tuned["out"])
    return 0


def predict(arguments: Namespace) -> int:
    from lscnet_jax.reporting.labels import format_events, format_predictions
    from lscnet_jax.store import outputs
    from lscnet_jax.system.files import as_path, write_whole

    if arguments.timeline or arguments.format == "raven":
        results = _call(lscnet_jax.timeline, arguments)
        print(format_events(results, arguments.format), end="")
        return _list_failures({k: v for k, v in results.items() if isinstance(v, Exception)})
    form = "json" if arguments.format == "json" else "csv"
    path = as_path(arguments.out) / f"predicted.{form}" if arguments.out else None
    if path:
        is_ours = outputs.is_prediction_list if form == "json" else outputs.is_prediction_table
        outputs.refuse_foreign(path, is_ours)
    predictions = _call(lscnet_jax.predict, arguments)
    print(format_predictions(predictions, arguments.format), end="")
    if path:
        write_whole(path, format_predictions(predictions, form))
        log.info("Wrote %s", path)
    return _list_failures({each.path or "": each.error for each in predictions if each.error})


def listen(arguments: Namespace) -> int:
    _call(lscnet_jax.listen, arguments)
    return 0


def review(arguments: Namespace) -> int:
    result = _call(lscnet_jax.review, arguments)
    print(result.page)
    return _list_failures(result.failed)


def summary(arguments: Namespace) -> int:
    activity = _call(lscnet_jax.summary, arguments)
    print(activity.table().csv(), end="")
    return _list_failures(activity.failed)


def embed(arguments: Namespace) -> int:
    result = _call(lscnet_jax.embed, arguments)
    if result.paths:
        print(arguments.out)
    return _list_failures(result.errors)


def ablate(arguments: Namespace) -> int:
    from lscnet_jax.studies import page
    from lscnet_jax.studies.results import AblateResults, DryRun

    results = _call(lscnet_jax.ablate, arguments)
    if arguments.dry_run:
        print(page.describe_plan(cast(DryRun, results)))
    else:
        print(page.describe(cast(AblateResults, results)))
    return 0


def export(arguments: Namespace) -> int:
    print(_call(lscnet_jax.export, arguments))
    return 0


def cache(arguments: Namespace) -> int:
    from lscnet_jax.reporting.cache import describe_cache, size_of

    contents = _call(lscnet_jax.cache, arguments)
    if arguments.prune:
        log.info("Removed %s.", size_of(contents.removed))
    print(describe_cache(contents.folder, contents.entries, contents.limit_bytes), end="")
    return 0


def plot(arguments: Namespace) -> int:
    print(_call(lscnet_jax.plot, arguments))
    return 0
