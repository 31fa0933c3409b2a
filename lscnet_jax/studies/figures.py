"""A study's figures: differences, per-class accuracy (the paper's Fig. 5), and noise curves."""

import itertools
from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib.projections.polar import PolarAxes

from lscnet_jax.reporting import figures
from lscnet_jax.studies.results import NoiseRow, VariantRow

Rows = Sequence[VariantRow]
MOST_DRAWN = 10


def differences(variants: Rows, baseline: str) -> bytes:
    with figures.new_figure(8, 1 + 0.28 * len(variants)) as figure:
        axes = figure.subplots()
        axes.axvline(0, color="0.7", linewidth=1)
        for row, variant in enumerate(variants):
            colour = {"better": "C2", "worse": "C3"}.get(variant.get("verdict", ""), "0.35")
            axes.plot(100 * np.array(variant.get("interval", [0, 0])), [row, row], color=colour)
            axes.plot(100 * variant.get("difference", 0), row, "o", color=colour)
        axes.set_yticks(
            range(len(variants)), [figures.short(each["name"], 50) for each in variants]
        )
        label = f"Points above {figures.short(baseline, 40)}, with 95% intervals"
        axes.set(xlabel=label, ylim=(len(variants) - 0.5, -0.5))
        return figures.encoded(figure, "svg")


def radar(variants: Rows) -> bytes:
    """Of many classes, the 50 that are hardest for the first variant."""
    first = variants[0]["per_class"]
    hardest = set(sorted(first, key=first.__getitem__)[:50])
    classes = [name for name in first if name in hardest]
    angles = np.linspace(0, 2 * np.pi, len(classes) + 1)
    with figures.new_figure(8, 5.2) as figure:
        axes = cast(PolarAxes, figure.add_subplot(projection="polar"))
        lines = [
            axes.plot(angles, [100 * each["per_class"][name] for name in classes + classes[:1]])[0]
            for each in variants[:MOST_DRAWN]
        ]
        size = 9 if len(classes) <= 20 else 6
        axes.set_xticks(angles[:-1], [figures.short(name, 20) for name in classes], fontsize=size)
        for label, sideways in zip(axes.get_xticklabels(), np.sin(angles), strict=False):
            label.set_horizontalalignment(
                "left" if sideways > 0.1 else "right" if sideways < -0.1 else "center"
            )
        axes.tick_params("x", pad=0)
        axes.set(ylim=(0, 100), theta_offset=np.pi / 2, theta_direction=-1)
        names = [figures.short(each["name"], 36) for each in variants[:MOST_DRAWN]]
        figure.legend(lines, names, loc="outside right center")
        return figures.encoded(figure, "svg")


def noise_curves(variants: Rows, noisy: Sequence[NoiseRow]) -> bytes:
    kinds = {kind: list(rows) for kind, rows in itertools.groupby(noisy, lambda row: row["noise"])}
    with figures.new_figure(10, 3.3) as figure:
        for axes, (kind, rows) in zip(
            figure.subplots(1, len(kinds), sharey=True), kinds.items(), strict=True
        ):
            for variant in variants[:MOST_DRAWN]:
                own = sorted(
                    (r for r in rows if r["name"] == variant["name"]), key=lambda r: -r["snr_db"]
                )
                axes.plot([100 * row["accuracy"] for row in (variant, *own)], marker=".")
                axes.set_xticks(range(len(own) + 1), ["clean", *(f"{r['snr_db']:g}" for r in own)])
            axes.set(title=f"{kind.capitalize()} noise", xlabel="Signal-to-noise ratio (dB)")
        figure.axes[0].set_ylabel("Score (%)")
        names = [figures.short(each["name"], 30) for each in variants[:MOST_DRAWN]]
        figure.legend(list(figure.axes[0].lines), names, loc="outside right center")
        return figures.encoded(figure, "svg")
