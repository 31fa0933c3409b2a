"""A study's results as tables in four formats, and as a page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lscnet_jax.reporting import figures, pages, study_figures, summaries
from lscnet_jax.reporting.tables import Cell, Table, as_markdown, one_line, percent
from lscnet_jax.results import Predictions

Results = Mapping[str, Any]
_PUBLISHED = [  # The paper's Table 5: parameters, UrbanSound8K, ESC-50.
    ("MFCC random forest", "-", "-", "44.3%"),
    ("CNN with mixup", "973,578", "83.7%", "83.9%"),
    ("DCNN with attention", "1,497,290", "-", "86.5%"),
    ("CNN on aggregated features", "1,243,882", "89.3%", "85.6%"),
    ("LSCNet-19 on C_MSR", "883,026", "90.1%", "88.0%"),
]


def _duration(seconds: float) -> str:
    if seconds < 300:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _accuracy(row: Results) -> str:
    return percent(
        row["accuracy"],
        row["std_over_seeds" if len(row["seed_accuracies"]) > 1 else "std_over_folds"],
    )


def _against_baseline(row: Results) -> list[Cell]:
    if "verdict" not in row:
        return ["", "", "baseline"]
    low, high = (f"{100 * end:+.1f}" for end in row["interval"])
    return [f"{100 * row['difference']:+.1f}", f"{low} to {high}", row["verdict"]]


def _main_table(results: Results) -> Table:
    header = [
        "Variant",
        "Accuracy",
        "Difference",
        "95% interval",
        "Verdict",
        "Parameters",
        "MACs",
        "Time",
    ]
    rows = [
        [
            row["name"],
            _accuracy(row),
            *_against_baseline(row),
            f"{row['parameters']:,}",
            f"{row['macs'] / 1e6:,.1f} M",
            _duration(row["seconds"]),
        ]
        for row in results["variants"]
    ]
    return Table(header, rows)


def _noise_table(results: Results) -> Table:
    header = ["Noise", "SNR (dB)", "Variant", "Accuracy", "Difference", "95% interval", "Verdict"]
    rows = [
        [row["noise"], row["snr_db"], row["name"], _accuracy(row), *_against_baseline(row)]
        for row in results["noise"]
    ]
    return Table(header, rows)


def _conditions_table(results: Results) -> Table:
    header = ["Test clips", "Variant", "Accuracy", "Against unchanged", "95% interval", "Verdict"]
    rows = [
        [row["condition"], row["name"], _accuracy(row), *_against_baseline(row)]
        for row in results["conditions"]
    ]
    return Table(header, rows)


def _comparison_table(results: Results) -> Table:
    ours = [(row["name"], f"{row['parameters']:,}", row) for row in results["variants"]]
    ours.append(("MFCC random forest", "-", results["forest"]))
    rows = [[name, "measured", size, _accuracy(row), "-", "-"] for name, size, row in ours]
    rows += [[name, "published", size, "-", *scores] for name, size, *scores in _PUBLISHED]
    return Table(["System", "Source", "Parameters", "This data", "UrbanSound8K", "ESC-50"], rows)


def _tables(results: Results) -> dict[str, Table]:
    tables = {"Variants": _main_table(results)}
    if results["noise"]:
        tables["Under noise"] = _noise_table(results)
    if results["conditions"]:
        tables["Under other conditions"] = _conditions_table(results)
    if results["forest"]:
        tables["Beside the paper's Table 5"] = _comparison_table(results)
    return tables


def _numbers(results: Results) -> Table:
    """Every measured row, as numbers for a spreadsheet."""
    rows = [
        row | dict(zip(("interval_low", "interval_high"), row.get("interval", ()), strict=False))
        for row in (*results["variants"], *results["noise"], *results["conditions"])
    ]
    header = ["name", "accuracy", "std_over_seeds", "std_over_folds", "difference", "interval_low"]
    header += ["interval_high", "verdict", "parameters", "macs", "seconds"]
    header += ["noise", "snr_db"] if results["noise"] else []
    header += ["condition"] if results["conditions"] else []
    return Table(header, [["" if row.get(k) is None else row[k] for k in header] for row in rows])


def _method(results: Results) -> str:
    seeds = results["seeds"]
    over = f"{seeds} seeds" if seeds > 1 else "folds, with one seed"
    drawn = "and seeds" if seeds > 1 else "only, so they leave out the luck of training"
    return (
        f"Mean accuracy on the {results['scored_on']}, ± the deviation over {over}. "
        f"Differences are paired, in points; their intervals resample source recordings {drawn}, "
        'and are not corrected for the number of comparisons. "Within noise" means that the '
        "interval includes zero. MACs are for one window, and time for one seed's folds."
    )


def describe(results: Results) -> str:
    blocks = [one_line(f"{results['study']}: {results['scope']}") + "\n"]
    blocks += [table.text() for table in _tables(results).values()]
    notes = [_method(results), *(f"Note: {one_line(each)}" for each in results["cautions"])]
    return "\n".join([*blocks, *notes, f"\nReport: {results['workdir']}/study.html"])


def describe_plan(plan: Results) -> str:
    rows = [
        [
            run["name"],
            ", ".join(run["folds_left"]) or "none",
            _duration(run["seconds"]),
        ]
        for run in plan["runs"]
    ]
    total = _duration(sum(run["seconds"] for run in plan["runs"]))
    table = Table(["Run", "Folds left", "Estimated time"], rows)
    return (
        f"{table.text()}\nEstimated training time, from this machine's matrix-product rate: {total}"
    )


def outputs(
    results: Results, scored: Mapping[str, Sequence[Predictions]]
) -> dict[str, str | bytes]:
    """The content of each of a study's files but `study.json`."""
    tables, variants = _tables(results), results["variants"]
    drawn = {
        "differences": study_figures.differences(variants, results["baseline"]),
        "classes": study_figures.radar(variants),
    }
    if results["noise"]:
        drawn["noise"] = study_figures.noise_curves(variants, results["noise"])
    best = max(variants, key=lambda row: row["accuracy"])["name"]
    first = [row["name"] for row in variants[: study_figures.MOST_DRAWN]]
    confusions = {
        name: pages.confusion_of(
            np.concatenate([each.labels for each in scored[name]]),
            np.concatenate([each.guesses for each in scored[name]]),
            scored[name][0].catalog.classes,
        )
        for name in (results["baseline"], best, *first)
    }
    page = pages.render(
        "study.html",
        results=results,
        method=_method(results),
        tables=tables,
        figures={name: figures.data_address(svg) for name, svg in drawn.items()},
        confusions=confusions,
        settings=summaries.settings_table(results["settings"]),
    )
    caption = as_markdown(f"{results['study']}: {results['scope']}")
    return {
        "study.html": page,
        "study.md": "\n".join(
            [f"{caption}\n", *(t.markdown() for t in tables.values()), _method(results) + "\n"]
        ),
        "study.tex": "\n".join(table.latex() for table in tables.values()),
        "study.csv": _numbers(results).csv(),
        **{f"study.{name}.svg": svg for name, svg in drawn.items()},
    }
