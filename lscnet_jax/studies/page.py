"""A study's results as tables in four formats, and as a page."""

from collections.abc import Mapping, Sequence
from typing import cast

from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.reporting import pages, summaries
from lscnet_jax.reporting.figures import data_address
from lscnet_jax.reporting.tables import Cell, Table, as_markdown, one_line, percent
from lscnet_jax.studies import figures
from lscnet_jax.studies.forest import FOREST
from lscnet_jax.studies.results import AblateResults, DryRun, Row, StudyResults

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


def _accuracy(row: Row) -> str:
    return percent(
        row["accuracy"],
        row["std_over_seeds" if len(row["seed_accuracies"]) > 1 else "std_over_folds"],
    )


def _against_baseline(row: Row) -> list[Cell]:
    if "verdict" not in row or "interval" not in row or "difference" not in row:
        return ["", "", "baseline"]
    low, high = (f"{100 * end:+.1f}" for end in row["interval"])
    return [f"{100 * row['difference']:+.1f}", f"{low} to {high}", row["verdict"]]


def _main_table(results: StudyResults) -> Table:
    header = [
        "Variant",
        results["metric"],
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


def _noise_table(results: StudyResults) -> Table:
    header = [
        "Noise",
        "SNR (dB)",
        "Variant",
        results["metric"],
        "Difference",
        "95% interval",
        "Verdict",
    ]
    rows = [
        [row["noise"], row["snr_db"], row["name"], _accuracy(row), *_against_baseline(row)]
        for row in results["noise"]
    ]
    return Table(header, rows)


def _conditions_table(results: StudyResults) -> Table:
    header = [
        "Test clips",
        "Variant",
        results["metric"],
        "Against unchanged",
        "95% interval",
        "Verdict",
    ]
    rows = [
        [row["condition"], row["name"], _accuracy(row), *_against_baseline(row)]
        for row in results["conditions"]
    ]
    return Table(header, rows)


def _comparison_table(results: StudyResults, forest: Row) -> Table:
    ours = [(row["name"], f"{row['parameters']:,}", row) for row in results["variants"]]
    rows = [
        [name, "measured", size, _accuracy(row), "-", "-"]
        for name, size, row in [*ours, (FOREST, "-", forest)]
    ]
    rows += [[name, "published", size, "-", *scores] for name, size, *scores in _PUBLISHED]
    return Table(["System", "Source", "Parameters", "This data", "UrbanSound8K", "ESC-50"], rows)


def _tables(results: StudyResults) -> dict[str, Table]:
    tables = {"Variants": _main_table(results)}
    if results["noise"]:
        tables["Under noise"] = _noise_table(results)
    if results["conditions"]:
        tables["Under other conditions"] = _conditions_table(results)
    if results["forest"]:
        tables["Beside the paper's Table 5"] = _comparison_table(results, results["forest"])
    return tables


def _numbers(results: StudyResults) -> Table:
    """Every measured row, as numbers for a spreadsheet."""
    rows = [
        cast(dict[str, Cell | None], row)
        | dict(zip(("interval_low", "interval_high"), row.get("interval", ()), strict=False))
        for row in (*results["variants"], *results["noise"], *results["conditions"])
    ]
    header = ["name", "accuracy", "std_over_seeds", "std_over_folds", "difference", "interval_low"]
    header += ["interval_high", "verdict", "parameters", "macs", "seconds"]
    header += ["noise", "snr_db"] if results["noise"] else []
    header += ["condition"] if results["conditions"] else []
    return Table(
        header, [["" if (cell := row.get(k)) is None else cell for k in header] for row in rows]
    )


def _method(results: StudyResults) -> str:
    seeds = results["seeds"]
    over = f"{seeds} seeds" if seeds > 1 else "folds, with one seed"
    drawn = "and seeds" if seeds > 1 else "only, so they leave out the luck of training"
    return (
        f"{results['metric']} on the {results['scored_on']}, ± the deviation over {over}. "
        f"Differences are paired, in points; their intervals resample source recordings {drawn}, "
        'and are not corrected for the number of comparisons. "Within noise" means that the '
        "interval includes zero. MACs are for one window, and time for one seed's folds."
    )


def describe(results: AblateResults) -> str:
    blocks = [one_line(f"{results['study']}: {results['scope']}") + "\n"]
    blocks += [table.text() for table in _tables(results).values()]
    notes = [_method(results), *(f"Note: {one_line(each)}" for each in results["cautions"])]
    return "\n".join([*blocks, *notes, f"\nReport: {results['workdir']}/study.html"])


def describe_plan(plan: DryRun) -> str:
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
    results: StudyResults, scored: Mapping[str, Sequence[OutOfFold]]
) -> dict[str, str | bytes]:
    """The content of each of a study's files but `study.json`."""
    tables, variants = _tables(results), results["variants"]
    drawn = {
        "differences": figures.differences(variants, results["baseline"]),
        "classes": figures.radar(variants),
    }
    if results["noise"]:
        drawn["noise"] = figures.noise_curves(variants, results["noise"])
    best = max(variants, key=lambda row: row["accuracy"])["name"]
    first = [row["name"] for row in variants[: figures.MOST_DRAWN]]
    shown = dict.fromkeys((results["baseline"], best, *first))
    confusions = {name: found for name in shown if (found := pages.confusion_of(scored[name]))}
    page = pages.render(
        "study.html",
        results=results,
        method=_method(results),
        tables=tables,
        figures={name: data_address(svg) for name, svg in drawn.items()},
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
