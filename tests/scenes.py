"""Sounds with the irregular detail of real recordings, by which their copies can be known."""

import numpy as np

from tests.support import RATE


def scene(seed, seconds=2.0, rate=RATE):
    """Knocks of random pitch and length, over faint noise."""
    rng = np.random.default_rng(seed)
    t = np.arange(round(seconds * rate)) / rate
    signal = rng.normal(0, 0.003, len(t))
    for start_s in rng.uniform(0, seconds, round(12 * seconds)):
        since = np.maximum(t - start_s, 0)
        ring = np.sin(2 * np.pi * rng.uniform(300, 1800) * since) + rng.normal(0, 0.5, len(t))
        signal += rng.uniform(0.03, 0.2) * ring * np.exp(-since * rng.uniform(15, 60)) * (since > 0)
    return signal.astype(np.float32)
