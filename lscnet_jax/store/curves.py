"""Training curves as TensorBoard event files."""

import functools
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from lscnet_jax.store import records
from lscnet_jax.system.files import write_whole

# The part of TensorBoard's schema that scalars need. The packages that hold all of it load
# PyTorch or TensorFlow where those are installed, at a cost of seconds and some 400 MB.
_SCHEMA = """
name: "event.proto"
message_type {
  name: "Scalar"
  field { name: "tag" number: 1 type: TYPE_STRING }
  field { name: "simple_value" number: 2 type: TYPE_FLOAT }
}
message_type {
  name: "Summary"
  field { name: "value" number: 1 type_name: "Scalar" label: LABEL_REPEATED }
}
message_type {
  name: "Event"
  field { name: "wall_time" number: 1 type: TYPE_DOUBLE }
  field { name: "step" number: 2 type: TYPE_INT64 }
  field { name: "file_version" number: 3 type: TYPE_STRING }
  field { name: "summary" number: 5 type_name: "Summary" }
}
"""


@functools.cache
def _event_type() -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["Event"]


def write_curves(folder: epath.Path, curves: Mapping[str, Sequence[float]], epochs: range) -> None:
    """Write some epochs as a file of their own, which a resumed run replaces, never repeats."""
    event_type = _event_type()
    events = [event_type(wall_time=time.time(), file_version="brain.Event:2")]
    for epoch in epochs:
        events.append(event := event_type(wall_time=time.time(), step=epoch + 1))
        for tag, values in curves.items():
            if not math.isnan(values[epoch]):
                event.summary.value.add(tag=tag, simple_value=values[epoch])
    content = b"".join(records.framed(event.SerializeToString()) for event in events)
    write_whole(folder / f"events.out.tfevents.{epochs.start:010}.lscnet", content)
