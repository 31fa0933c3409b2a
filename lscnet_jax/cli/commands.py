"""Each command: call its workflow, print the result, and return the exit status."""

import json
import logging
import shlex
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lscnet_jax
from lscnet_jax import hosts
from lscnet_jax.errors import ConfigError
from lscnet_jax.progress import log
from lscnet_jax.reporting import summaries
from lscnet_jax.reporting.tables import one_line


def _options(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The flags that were given, as keyword arguments."""
    options = {name: getattr(arguments, name) for name in (*names, "cache")}
    if arguments.takes_overrides:
        from lscnet_jax.presets import parse_overrides

        options |= {"config": arguments.config, "overrides": parse_overrides(arguments.overrides)}
    return {name: value for name, value in options.items() if value is not None}


def _join_hosts(arguments: Namespace, options: Mapping[str, Any]) -> None:
    explicit = (arguments.coordinator, arguments.hosts, arguments.host_index)
    if explicit == (None, None, None) and not arguments.distributed:
        return
    if explicit != (None, None, None) and (None in explicit or not 0 <= explicit[2] < explicit[1]):
        raise ConfigError(
            "Give --coordinator, --hosts N and a --host-index from 0 to N - 1 together."
        )
    from lscnet_jax.presets import load_config

    load_config(options["config"], options["overrides"])  # Fail before waiting for other hosts.
    hosts.join(*explicit)
    if not hosts.is_primary():
        log.setLevel(logging.WARNING)


def _list_failures(errors: Mapping[Any, Any]) -> int:
    for path, error in errors.items():
        print(one_line(f"error: {path}: {error}"), file=sys.stderr)
    return 1 if errors else 0


def train(arguments: Namespace) -> int:
    names = ("data", "workdir", "folds", "refit", "init_from", "group_by", "columns", "skip_bad")
    options = _options(arguments, *names)
    _join_hosts(arguments, options)
    results = lscnet_jax.train(**options)
    if hosts.is_primary():
        # The command beside this interpreter works even where its environment is not activated.
        beside = Path(sys.executable).with_name("lscnet")
        program = [str(beside)] if beside.exists() else [sys.executable, "-m", "lscnet_jax"]
        print(summaries.describe(results))
        print(f"Report:  {results['workdir']}/report.html")
        print(f"Predict: {shlex.join([*program, 'predict', '--model', results['workdir']])} AUDIO")
    return 0


def prepare(arguments: Namespace) -> int:
    options = _options(arguments, "data", "out", "group_by", "columns", "skip_bad")
    _join_hosts(arguments, options)
    shards = lscnet_jax.prepare(**options)
    if hosts.is_primary():
        catalog = shards.catalog
        for name, cause in catalog.skipped.items():
            log.warning("Skipped %s: %s", name, cause)
        log.info(
            "%d clips in %d folds (%s).",
            len(catalog.entries),
            len(catalog.folds),
            catalog.split_in_words,
        )
        print(shards.folder)
    return 0


def evaluate(arguments: Namespace) -> int:
    results = lscnet_jax.evaluate(**_options(arguments, "workdir", "data", "columns", "skip_bad"))
    as_json = arguments.format == "json"
    print(
        json.dumps(results, indent=2)
        if as_json
        else summaries.describe(results, classes=True).rstrip()
    )
    return 0


def predict(arguments: Namespace) -> int:
    from lscnet_jax.reporting.labels import format_events, format_predictions
    from lscnet_jax.store import outputs
    from lscnet_jax.store.files import as_path, write_whole

    options = _options(arguments, "paths", "model", "fold", "threshold")
    if arguments.timeline:
        results = lscnet_jax.timeline(**options | _options(arguments, "out"))
        print(format_events(results, arguments.format), end="")
        return _list_failures({k: v for k, v in results.items() if isinstance(v, Exception)})
    form = "json" if arguments.format == "json" else "csv"
    path = as_path(arguments.out) / f"predicted.{form}" if arguments.out else None
    if path:
        is_ours = outputs.is_prediction_list if form == "json" else outputs.is_prediction_table
        outputs.refuse_foreign(path, is_ours)
    predictions = lscnet_jax.predict(**options)
    print(format_predictions(predictions, arguments.format), end="")
    if path:
        write_whole(path, format_predictions(predictions, form))
        log.info("Wrote %s", path)
    return _list_failures({each.path: each.error for each in predictions if each.error})


def embed(arguments: Namespace) -> int:
    result = lscnet_jax.embed(**_options(arguments, "paths", "model", "fold", "out"))
    if result.paths:
        print(arguments.out)
    return _list_failures(result.errors)


def ablate(arguments: Namespace) -> int:
    from lscnet_jax.reporting import studies

    names = (
        "study",
        "data",
        "workdir",
        "folds",
        "seeds",
        "noise_from",
        "group_by",
        "columns",
        "skip_bad",
    )
    results = lscnet_jax.ablate(**_options(arguments, *names, "dry_run"))
    print(studies.describe_plan(results) if arguments.dry_run else studies.describe(results))
    return 0


def export(arguments: Namespace) -> int:
    options = {"format": arguments.format, "float16": arguments.float16}
    print(lscnet_jax.export(arguments.workdir, arguments.out, **options))
    return 0


def cache(arguments: Namespace) -> int:
    from lscnet_jax.reporting.cache import describe_cache, size_of

    contents = lscnet_jax.cache(**_options(arguments, "prune", "downloads"))
    if arguments.prune:
        log.info("Removed %s.", size_of(contents.removed))
    print(describe_cache(contents.folder, contents.entries, contents.limit_bytes), end="")
    return 0


def plot(arguments: Namespace) -> int:
    print(lscnet_jax.plot(**_options(arguments, "paths", "out")))
    return 0
