"""The paper's Tables 4 and 5, and Figs. 5 and 6: its seven inputs, and the MFCC random forest.

    lscnet ablate --study features --data esc50 --config paper

The three STFT inputs keep every bin, at eight times Mel's cost or more, unless
`--config.features.pool_stft=true` averages them down to as many bands.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    names = ("STFT", "C_SH", "C_SP", "Mel", "C_MSH", "C_MSP", "C_MSR")
    variants = {name: {"features.inputs": name.lower()} for name in names}
    return {"variants": variants, "baseline": "Mel", "compare": True}
