"""Beyond the paper: a model trained as usual, and tested as other recorders would hear the clips.

lscnet ablate --study conditions --data esc10 --seeds 3
"""

from typing import Any


def get_config() -> dict[str, Any]:
    conditions = {
        "gain_db": [-40, -20, 12],
        "gain_db_16_bit": [-40, 12],
        "sample_rate_hz": [16000, 8000],
        "highpass_hz": [300],
        "reverberation_s": [0.5],
        "pink_snr_db": [20, 10],
    }
    return {"variants": {"model": {}}, "conditions": conditions}
