"""Fitting a model's thresholds for events to annotated or reviewed audio."""

import dataclasses
from typing import TypedDict

import numpy as np

from lscnet_jax.audio.recording import file_identity
from lscnet_jax.config import parts
from lscnet_jax.datasets.clips import Dataset
from lscnet_jax.errors import ConfigError
from lscnet_jax.evaluation import detections
from lscnet_jax.evaluation.event_scores import EventScores
from lscnet_jax.inference.annotated import Hearing, hear, was_heard
from lscnet_jax.inference.classifier import Classifier
from lscnet_jax.inference.loading import load_model
from lscnet_jax.preparation.inspection import refuse_bad_clips
from lscnet_jax.preparation.requests import Columns, Paths, read_marked, request_for
from lscnet_jax.store.bundle import TrainedModel, refuse_taken, write_bundle
from lscnet_jax.system.files import PathLike, as_path
from lscnet_jax.system.progress import log, some
from lscnet_jax.tasks.decision import DecisionRule


class Tuned(TypedDict):
    out: str
    thresholds: dict[str, float]
    before: EventScores | None
    after: EventScores | None
    """On the recordings that were tuned on, so too high. None for a reviewed table."""


def _tuned_rule(
    model: TrainedModel, hearing: Hearing, false_alarms_per_hour: float | None
) -> DecisionRule:
    rule, heard = model.rule, hearing.recordings
    if heard:
        rule = dataclasses.replace(
            rule, bridged_gap_s=detections.bridged_gap_s(heard, rule.window_s)
        )
    if false_alarms_per_hour is not None:
        return detections.for_false_alarms(rule, model.classes, heard, false_alarms_per_hour)
    return detections.for_best_f1(
        rule, [*(each.by_second(model.classes) for each in heard), *hearing.spans]
    )


def _remembering(model: TrainedModel, dataset: Dataset, hearing: Hearing) -> TrainedModel:
    """So that `evaluate` leaves out what the thresholds were chosen on."""
    files = {file_identity(clip.path) for clip in dataset.clips if clip.id not in hearing.errors}
    members = [
        each._replace(
            history=dataclasses.replace(
                each.history, trained_on=sorted(files.union(each.history.trained_on))
            )
        )
        for each in model.members
    ]
    return dataclasses.replace(
        model, members=members, card=dataclasses.replace(model.card, tuned_on=dataset.origin.name)
    )


def tune(
    model: PathLike,
    data: Paths,
    out: PathLike,
    *,
    false_alarms_per_hour: float | None = None,
    code: parts.Code = None,
    cache: PathLike | None = None,
    columns: Columns = None,
    skip_bad: bool = False,
) -> Tuned:
    """Write a bundle whose event thresholds give the best F1 on `data`, by the second.

    With `false_alarms_per_hour` they are the lowest that keep to that rate, over all classes.
    """
    parts.allow(code)
    if false_alarms_per_hour is not None and not false_alarms_per_hour >= 0:
        raise ConfigError(
            f"--false-alarms-per-hour must be 0 or more, not {false_alarms_per_hour}."
        )
    refuse_taken(as_path(out))
    trained, dataset = (
        load_model(model, cache=cache),
        read_marked(request_for(data, columns=columns), cache),
    )
    if false_alarms_per_hour is not None and dataset.task != "events":
        raise ConfigError("A rate of false alarms needs recordings that are annotated throughout.")

    hearing = hear(Classifier(trained), dataset, dataset.clips)
    if not skip_bad or len(hearing.errors) == len(dataset.clips):
        refuse_bad_clips(hearing.errors)
    if hearing.unknown_classes:
        log.warning(
            "The model has no class %s, so those count as background.",
            some(list(hearing.unknown_classes)),
        )
    rule = _tuned_rule(trained, hearing, false_alarms_per_hour)
    if any(any(was_heard(member.history, dataset.clips)) for member in trained.members):
        log.warning(
            "The model has heard some of this audio, and makes fewer false alarms on it than on "
            "new audio. So no threshold is lowered."
        )
        raised = np.maximum(rule.thresholds_of_events, trained.rule.thresholds_of_events)
        rule = dataclasses.replace(rule, event_thresholds=tuple(raised.tolist()))
    write_bundle(
        as_path(out), dataclasses.replace(_remembering(trained, dataset, hearing), rule=rule)
    )

    heard, classes = hearing.recordings, trained.classes
    before, after = (
        detections.score_heard(heard, [each] * len(heard), classes) if heard else None
        for each in (trained.rule, rule)
    )
    thresholds = enumerate(rule.thresholds_of_events.tolist())
    return Tuned(
        out=str(as_path(out)),
        thresholds={classes[i]: own for i, own in thresholds if i != rule.background},
        before=before,
        after=after,
    )
