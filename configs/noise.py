"""Beyond the paper: models trained clean, and tested in white, pink and real noise.

lscnet ablate --study noise --data esc10 --noise-from my-background-recordings
"""

from typing import Any


def get_config() -> dict[str, Any]:
    names = ("Mel", "C_MSH", "C_MSP", "C_MSR")
    variants = {name: {"features.inputs": name.lower()} for name in names}
    # In steady noise the residual is mostly negative, so the rule for that case matters here.
    variants["C_MSR, negatives zeroed"] = variants["C_MSR"] | {"features.negative_residual": "zero"}
    return {"variants": variants, "noise_snr_db": [20, 15, 10, 5, 0]}
