from unittest.mock import Mock

import jax
import numpy as np
import pytest
from flax import jax_utils

from lscnet_jax import prepare
from lscnet_jax.store.run import Run
from lscnet_jax.training import cohort, step
from lscnet_jax.training.loop import Trainer
from lscnet_jax.training.step import compile_steps
from tests.support import TINY


def first_step(shards, monkeypatch, devices, **settings):
    """The gradient, batch statistics and loss of one step, through the real feed."""
    chosen = jax.devices()[:devices]
    with monkeypatch.context() as patch:
        for name in ("device_count", "local_device_count"):
            patch.setattr(jax, name, lambda: devices)
        patch.setattr(
            jax_utils,
            "replicate",
            lambda tree: jax.tree.map(lambda x: np.stack([x] * len(chosen)), tree),
        )
        run = Run.on(shards, TINY.override({"train": settings}), "unused")
        trainer = Trainer(run, shards)
        fold = trainer.fold(run.split("1"))
        tape, inputs = trainer.feed.load([fold.sampler], [range(1)])
        state = jax_utils.replicate(jax.tree.map(lambda x: np.asarray(x)[None], fold.state))
    state, scores = compile_steps(trainer.plan)(state, tape, inputs)
    return [np.asarray(x)[-1, 0] for x in (state.optimiser[0].mu, state.vectors.statistics, scores)]


def test_a_step_agrees_on_any_number_of_devices(sounds, monkeypatch):
    shards = prepare(sounds, TINY)
    alone = first_step(shards, monkeypatch, 1, batch_size=10)
    assert np.abs(alone[0]).max() > 1e-3
    for devices in (2, 4):  # Four do not divide the batch, so the last device has two fillers.
        if devices > jax.device_count():
            pytest.skip("needs more devices")
        for ours, theirs in zip(
            first_step(shards, monkeypatch, devices, batch_size=10), alone, strict=True
        ):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=2e-6)


def test_a_single_step_is_in_no_loop(sounds):
    """Or a user's own network would train many times more slowly on a CPU."""
    run = Run.on(shards := prepare(sounds, TINY), TINY, "unused")
    trainer = Trainer(run, shards)
    fold = trainer.fold(run.split("1"))
    state = jax_utils.replicate(jax.tree.map(lambda x: np.asarray(x)[None], fold.state))
    loops = [
        compile_steps(trainer.plan)
        .lower(state, *trainer.feed.load([fold.sampler], [range(steps)]))
        .as_text()
        .count("stablehlo.while")
        for steps in (1, 4)
    ]
    assert loops[0] == loops[1] - 1


def test_a_later_call_is_not_traced_again(sounds, monkeypatch):
    run = Run.on(shards := prepare(sounds, TINY), TINY, "unused")
    trainer = Trainer(run, shards)
    fold = trainer.fold(run.split("1"))
    fold.step = fold.sampler.steps - 24
    monkeypatch.setattr(cohort, "compile_steps", compile_steps.__wrapped__)
    monkeypatch.setattr(step, "make_batch", traces := Mock(wraps=step.make_batch))
    trainer.advance([fold], 1, [])
    assert (traces.call_count, fold.steps_left) == (1, 0)
