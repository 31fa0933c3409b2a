"""The most accurate preset from scratch, and the bundled model's recipe.

    lscnet train --data esc10 --config best

Two half-width LSCNet-19s share one head. They hear a spectrogram with four times the default's
frames and twice its bands, and train longer, with Muon. docs/results.md has the scores and times.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.features = {"window_samples": 1024, "hop_samples": 256, "bands": 128}
    config.model = {"patch_frames": 2, "patch_bands": 2, "bodies": 2}
    config.train = {
        "epochs": 60,
        "batch_size": 64,
        "window_frames": 128,
        "min_steps_per_epoch": 16,
        "optimizer": "muon",
    }
    config.augment = {"colour_db": 3.0, "stretch": 0.4, "shift_bands": 10.0}
    return config
