"""The paper's Table 3: LSCNet against SCNet at three depths, on Mel.

lscnet ablate --study depth --data urbansound8k --config paper
"""

from typing import Any


def get_config() -> dict[str, Any]:
    variants = {
        f"{name}-{depth}": {"model.architecture": name.lower(), "model.depth": depth}
        for name in ("LSCNet", "SCNet")
        for depth in (13, 19, 25)
    }
    return {"variants": variants, "baseline": "LSCNet-19", "shared": {"features.inputs": "mel"}}
