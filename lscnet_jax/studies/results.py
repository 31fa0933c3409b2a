"""What `study.json` holds, and `ablate` returns."""

from typing import NotRequired, TypedDict

from lscnet_jax.config.settings import Settings
from lscnet_jax.evaluation.results import Hardware


class Row(TypedDict):
    """One variant's score over its seeds. All but a baseline have the last three keys."""

    name: str
    accuracy: float
    seed_accuracies: list[float]
    std_over_seeds: float | None
    std_over_folds: float | None
    difference: NotRequired[float]
    interval: NotRequired[list[float]]
    verdict: NotRequired[str]


class VariantRow(Row, Hardware):
    parameters: int
    macs: int
    seconds: float
    runs: list[str]
    per_class: dict[str, float]


class NoiseRow(Row):
    noise: str
    snr_db: float


class ConditionRow(Row):
    condition: str


class StudyResults(TypedDict):
    study: str
    scope: str
    scored_on: str
    metric: str
    """What the rows' `accuracy` and `per_class` hold."""
    seeds: int
    baseline: str
    cautions: list[str]
    variants: list[VariantRow]
    noise: list[NoiseRow]
    conditions: list[ConditionRow]
    forest: Row | None
    settings: Settings


class AblateResults(StudyResults):
    workdir: str


class PlannedRun(TypedDict):
    name: str
    folds_left: list[str]
    seconds: float


class DryRun(TypedDict):
    runs: list[PlannedRun]
