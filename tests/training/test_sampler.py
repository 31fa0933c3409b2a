import numpy as np
import pytest

from lscnet_jax import prepare
from lscnet_jax.store.run import Run
from lscnet_jax.training.sampler import Sampler, learning_rate
from lscnet_jax.training.survey import survey
from tests.support import TINY, sound, write


def draw(data, **settings):
    config = TINY.override(settings)
    shards = prepare(data, config)
    run = Run.on(shards, config, "unused")
    sampler = Sampler(run, run.split("1"), survey(shards, 16))
    steps = [sampler.examples(step) for step in range(10 * sampler.steps_per_epoch)]
    return shards.catalog, *(
        np.concatenate([getattr(s, k) for s in steps]) for k in ("clip", "start")
    )


def test_neither_test_nor_validation_clips_are_drawn_even_as_partners(sounds):
    catalog, clips, _ = draw(
        sounds, augment={"mixing": "between_class"}, train={"validation": True}
    )
    assert set(clips.ravel()) == set(catalog.in_folds(["3", "4", "5"]))
    assert (
        catalog.label_numbers[clips[:, 0], 0] != catalog.label_numbers[clips[:, 1], 0]
    ).mean() > 0.99


def test_a_rare_class_is_drawn_as_often_as_the_others(own_sounds):
    for path in sorted((own_sounds / "tone").iterdir())[3:]:
        path.unlink()
    catalog, clips, _ = draw(own_sounds)
    np.testing.assert_allclose(
        np.bincount(catalog.label_numbers[clips[:, 0], 0]) / len(clips), 1 / 3, atol=0.02
    )


def test_crops_find_the_call_in_a_quiet_clip(tmp_path):
    for seed in range(5):
        call = np.concatenate([np.zeros(128 * 200), sound("tone", seed, 0.1), np.zeros(128 * 200)])
        write(tmp_path / f"data/tone/{seed}.wav", call)
    _, _, starts = draw(tmp_path / "data")
    assert ((starts > 200 - 20) & (starts < 212)).mean() > 0.99


def test_the_rate_warms_up_and_decays_by_a_cosine():
    import optax

    config = TINY.override({"train.warmup_fraction": 0.1}).train
    rates = [learning_rate(config, step, 100) for step in range(100)]
    assert rates[:10] == pytest.approx(np.linspace(0.002, 0.02, 10))
    assert rates[10:] == pytest.approx(
        np.array(optax.cosine_decay_schedule(0.02, 90)(np.arange(90))), abs=1e-7
    )
