"""Training curves as TensorBoard event files."""

import math
import time
from collections.abc import Mapping, Sequence

from etils import epath

from lscnet_jax.store import records
from lscnet_jax.system.files import write_whole


def write_curves(folder: epath.Path, curves: Mapping[str, Sequence[float]], epochs: range) -> None:
    """Write some epochs as a file of their own, which a resumed run replaces, never repeats."""
    from tensorboardX.proto import event_pb2

    event_type = vars(event_pb2)["Event"]
    events = [event_type(wall_time=time.time(), file_version="brain.Event:2")]
    for epoch in epochs:
        events.append(event := event_type(wall_time=time.time(), step=epoch + 1))
        for tag, values in curves.items():
            if not math.isnan(values[epoch]):
                event.summary.value.add(tag=tag, simple_value=values[epoch])
    content = b"".join(records.framed(event.SerializeToString()) for event in events)
    write_whole(folder / f"events.out.tfevents.{epochs.start:010}.lscnet", content)
