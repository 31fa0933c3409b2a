"""The paper's recipe, read literally: LSCNet-19 on C_MSR of whole clips, with no augmentation.

    lscnet train --data esc50 --config paper

A fold of ESC-50 takes about two hours on two cores. It scores well below the 88.0% that the paper
reports there without stating its split: docs/reproduction.md has the figure.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.features = {
        "inputs": ("c_msr",),
        "sample_rate_hz": 44100,
        "window_samples": 2048,
        "hop_samples": 1024,
    }
    config.model = {
        "depth": 19,
        "width": 1.0,
        "tail_width": 1.0,
        "head_bands": 1,
        "contrast_channel": False,
        "level": "absolute",
    }
    config.train = {
        "epochs": 300,
        "batch_size": 40,
        "window_frames": 0,
        "min_steps_per_epoch": 1,
        "balance_classes": False,
        "learning_rate": 0.01,
        "warmup_fraction": 0.0,
        "label_smoothing": 0.0,
        "precision": "float32",
    }
    config.augment = {
        "avoid_silence": False,
        "gain_db": 0.0,
        "colour_db": 0.0,
        "lowpass_probability": 0.0,
        "stretch": 0.0,
        "shift_bands": 0.0,
        "mixing": "none",
        "overlay_probability": 0.0,
    }
    return config
