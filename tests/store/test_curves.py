import math

from tensorboardX.proto.event_pb2 import Event

from lscnet_jax.store.curves import write_curves
from lscnet_jax.store.records import read_record
from lscnet_jax.system.files import as_path


def test_curves_are_events_by_tensorboards_own_schema(tmp_path):
    curves = {"train/loss": [9.0, 0.5, 0.0], "validation/accuracy": [0.0, math.nan, 0.75]}
    write_curves(as_path(tmp_path), curves, range(1, 3))
    [path] = tmp_path.glob("events.out.tfevents.*")
    with path.open("rb") as file:
        header, *events = (Event.FromString(read_record(file, file.tell())) for _ in range(3))
        assert not file.read()
    assert header.file_version == "brain.Event:2" and header.wall_time > 1e9
    assert [(e.step, {v.tag: v.simple_value for v in e.summary.value}) for e in events] == [
        (2, {"train/loss": 0.5}),
        (3, {"train/loss": 0.0, "validation/accuracy": 0.75}),
    ]
