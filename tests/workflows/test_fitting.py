"""Settings that are chosen from the data."""

import numpy as np
import pytest

from lscnet_jax import Config
from lscnet_jax.config.presets import load_config, settings_given
from lscnet_jax.preparation.preparing import Data
from lscnet_jax.preparation.requests import request_for
from tests.support import write


def write_calls(hz, call_s, rate):
    rng = np.random.default_rng(0)
    for name, pitch in (("a", 1), ("b", 1.2), ("background", 0)):
        for number in range(4):
            samples, count = rng.normal(0, 0.001, 2 * rate), round(call_s * rate)
            samples[rate // 2 :][:count] += (
                np.sin(2 * np.pi * hz * pitch / rate * np.arange(count)) * np.hanning(count) / 3
            )
            write(f"data/{name}/{number}.wav", samples, rate)


def chosen(config=None, overrides=None):
    features = load_config(config, overrides).features
    return Data(request_for("data"), None, False).fitting(
        features, settings_given(config, overrides)
    )


@pytest.mark.parametrize(
    ("hz", "call_s", "rate"), [(12_000, 0.05, 48_000), (45_000, 0.01, 256_000)]
)
def test_brief_high_calls_get_a_band_that_holds_them_and_a_hop_that_resolves_them(hz, call_s, rate):
    write_calls(hz, call_s, rate)
    features = chosen()
    assert 0 < features.band_hz[0] < hz and 1.2 * hz < features.band_hz[1] <= rate / 2
    assert features.frame_seconds < call_s / 3


def test_everyday_sounds_keep_the_defaults():
    write_calls(700, 1, 44_100)
    assert chosen() == Config().features


def test_a_preset_and_explicit_settings_win():
    write_calls(12_000, 0.05, 48_000)
    assert chosen("quick") == Config().features
    features = chosen({"features": {"hop_samples": 500}}, {"features.sample_rate_hz": 40_000})
    assert (features.hop_samples, features.sample_rate_hz) == (500, 40_000) and features.low_hz
