"""Bringing what an earlier release wrote up to today's format.

A setting that a document lacks needs no step here: see `config.history`. Nor does a field whose
default says how things were before it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from lscnet_jax.tasks.decision import DecisionRule

Content = dict[str, Any]
"""JSON or a checkpoint's tree, in whatever shape its version had."""
VERSION = 2
"""Of every format. Raise it in the first change to any of them after a release."""


def _catalog_from_1(content: Content) -> Content:
    clips = dict(content["clips"])
    clips["labels"] = [[label] for label in clips.pop("label")]
    catalog = {key: content[key] for key in ("origin", "classes", "skipped")}
    catalog |= {"task": "single", "folding": content["split"], "clips": clips}
    return content | {"catalog": catalog}


def _shards_from_1(content: Content) -> Content:
    return _catalog_from_1(content) | {"request": content["source"]}


def _run_from_1(content: Content) -> Content:
    added = {"extractor": 1, "begun_at_version": 1, "shards": content["source"]["shards"]}
    return _shards_from_1(content) | added


def _bundle_from_1(content: Content) -> Content:
    features = content["features"]
    window_s = content["window_frames"] * features["hop_samples"] / features["sample_rate_hz"]
    rule = DecisionRule.untuned("single", content["classes"], window_s, ignores_gain=False)
    decision = dataclasses.asdict(rule) | {"temperature": content["temperature"]}
    return content | {"extractor": 1, "decision": decision}


# By kind of document, and the version that the step starts from.
_STEPS: dict[tuple[str, int], Callable[[Content], Content]] = {
    ("bundle", 1): _bundle_from_1,
    ("run", 1): _run_from_1,
    ("shards", 1): _shards_from_1,
}


def upgraded(kind: str, version: int, content: Content) -> Content:
    for earlier in range(version, VERSION):
        if step := _STEPS.get((kind, earlier)):
            content = step(content)
    return content


def upgraded_checkpoint(tree: Content) -> Content:
    """Version 1 held Adam's moments by name. They are the leaves of Optax's state, in order."""
    if "state" not in tree:
        return tree
    state = tree["state"]
    moments = (state[name] for name in ("step", "first_moment", "second_moment"))
    return {
        "vectors": {name: state[name] for name in ("params", "statistics", "normalisation")},
        "optimiser": {str(i): leaf for i, leaf in enumerate(moments)} | {"leaves": 3},
        **{name: tree[name] for name in ("sums", "validation", "seconds")},
    }


def upgraded_scores(arrays: Content, name: str) -> Content:
    """Version 1 stored probabilities alone, and marked silence by making them equal."""
    if isinstance(stored := arrays[name], dict):
        return stored
    return {"probabilities": stored, "is_silent": np.ptp(stored, axis=-1) == 0}
