import json

import pytest

from lscnet_jax import Config, preset
from lscnet_jax.config.presets import PRESETS, load_config, parse_overrides
from lscnet_jax.errors import ConfigError


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("train.epoch", 3, "Did you mean train.epochs"),
        ("model.epochs", 3, "Did you mean train.epochs"),
        ("train.epochs", 0, "nearest valid value is 1"),
        ("train.epochs", True, "whole number"),
        ("train.learning_rate", float("nan"), "must be from"),
        ("model.depth", 20, "nearest valid value is 19"),
        ("features.inputs", ["c_mrs"], "Did you mean c_ms"),
        ("features.harmonic_length", 16, "odd"),
        ("features.hop_samples", 4096, "at most 2048"),
    ],
)
def test_a_bad_setting_is_named_with_the_nearest_good_one(name, value, message):
    with pytest.raises(ConfigError, match=message):
        Config().override({name: value})


@pytest.mark.parametrize("name", PRESETS)
def test_presets_survive_json(name):
    config = load_config(name)
    assert Config().override(json.loads(json.dumps(config.to_dict()))) == config


def test_paper_is_literal():
    config = load_config("paper")
    train, augment = config.train, config.augment
    assert (config.model.depth, config.model.width, config.features.inputs) == (19, 1, ("c_msr",))
    assert (train.epochs, train.batch_size, train.learning_rate) == (300, 40, 0.01)
    assert (train.window_frames, train.precision, augment.mixing) == (0, "float32", "none")
    assert not (train.label_smoothing or train.warmup_fraction or config.model.contrast_channel)
    assert not any(v for k, v in vars(augment).items() if not k.startswith(("mix", "function")))


def test_a_file_builds_on_a_preset(tmp_path):
    path = tmp_path / "mine.py"
    body = "    config = preset('paper')\n    config.train.%s = 7\n    return config\n"
    path.write_text("from lscnet_jax import preset\ndef get_config():\n" + body % "epochs")
    assert load_config(path) == load_config(preset("paper"), {"train.epochs": 7})
    path.write_text(path.read_text().replace("epochs", "epoks"))
    with pytest.raises(ConfigError, match=r"train\.epochs"):
        load_config(path)


@pytest.mark.parametrize("text", ["mel,c_msr", "('mel', 'c_msr')", '["mel","C_MSR"]'])
def test_overrides_as_people_type_them(text):
    written = {"features.inputs": text, "model.links": "False", "train.learning_rate": "1e-3"}
    config = Config().override(parse_overrides(written))
    assert config.features.inputs == ("mel", "c_msr")
    assert (config.model.links, config.train.learning_rate) == (False, 0.001)
