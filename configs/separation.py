"""Mel against C_MSR under each reading of what the paper leaves open about its separation.

lscnet ablate --study separation --data esc10 --config narrow --seeds 3
"""

from typing import Any


def get_config() -> dict[str, Any]:
    readings = {
        "C_MSR": {},
        "C_MSR, filters of 7": {"harmonic_length": 7, "percussive_length": 7},
        "C_MSR, filters of 31": {"harmonic_length": 31, "percussive_length": 31},
        "C_MSR, exponent 1": {"power": 1.0},
        "C_MSR, exponent 4": {"power": 4.0},
        "C_MSR, negatives zeroed": {"negative_residual": "zero"},
        "C_MSR, magnitude": {"spectrum": "magnitude"},
    }
    variants = {
        "Mel": {"inputs": "mel"},
        "Mel, magnitude": {"inputs": "mel", "spectrum": "magnitude"},
        **{name: {"inputs": "c_msr", **fields} for name, fields in readings.items()},
    }
    return {"variants": {name: {"features": fields} for name, fields in variants.items()}}
