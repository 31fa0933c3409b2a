"""Beyond the paper: LSCNet with one of its ideas taken out at a time.

lscnet ablate --study blocks --data esc10 --seeds 3
"""

from typing import Any


def get_config() -> dict[str, Any]:
    variants = {
        "LSCNet": {},
        "no self-calibration": {"model.calibration": "none"},
        "calibrated on time": {"model.calibration": "time"},
        "no long-distance links": {"model.links": False},
        "no fusion": {"model.fusion": False},
    }
    return {"variants": variants}
