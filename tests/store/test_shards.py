import io
import json
import os
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lscnet_jax import prepare
from lscnet_jax.errors import DamagedError
from lscnet_jax.store import records
from tests.support import CLASSES, TINY

READ_WITH_TENSORFLOW = """
import json, sys, tensorflow, tensorflow_datasets as tfds
split = tfds.builder_from_directory(sys.argv[1]).as_dataset(split="fold1")
print(json.dumps({e["id"].decode(): e["features"].tolist() for e in split.as_numpy_iterator()}))
"""


@given(st.binary(max_size=50), st.data())
def test_any_flipped_bit_or_cut_fails_the_check(payload, data):
    record = bytearray(records.framed(payload))
    assert records.read_record(io.BytesIO(record), 0) == payload
    place = data.draw(st.integers(0, len(record) - 1))
    cut = record[:place]
    record[place] ^= 1 << data.draw(st.integers(0, 7))
    for damaged in (cut, record):
        with pytest.raises(DamagedError):
            records.read_record(io.BytesIO(damaged), 0)


def test_the_framing_equals_tensorboardx(tmp_path):
    from tensorboardX.record_writer import RecordWriter

    writer = RecordWriter(str(tmp_path / "record"))
    writer.write(b"some payload")
    writer.close()
    assert records.framed(b"some payload") == (tmp_path / "record").read_bytes()


def test_tfds_reads_the_metadata_and_the_records(sounds):
    import tensorflow_datasets as tfds

    shards = prepare(sounds, TINY)
    info = tfds.builder_from_directory(shards.folder).info
    assert {k: v.num_examples for k, v in info.splits.items()} == {
        f"fold{i}": 9 for i in range(1, 6)
    }
    assert info.features["label"].names == CLASSES
    with (shards.folder / info.splits["fold1"].filenames[0]).open("rb") as file:
        example = info.features.deserialize_example_np(records.read_record(file, 0))
    entry, [frames] = shards.catalog.entries[0], shards.read([0])
    assert (example["id"].decode(), example["label"]) == (entry.id, entry.labels[0])
    assert example["features"].shape == (32, 16, 1)
    np.testing.assert_array_equal(example["features"], frames.features)
    np.testing.assert_array_equal(example["level_db"], frames.level_db)


@pytest.mark.skipif("LSCNET_TENSORFLOW_PYTHON" not in os.environ, reason="needs TensorFlow")
def test_real_tensorflow_opens_the_shards(sounds):
    shards = prepare(sounds, TINY)
    command = [os.environ["LSCNET_TENSORFLOW_PYTHON"], "-c", READ_WITH_TENSORFLOW, shards.folder]
    theirs, clips = json.loads(subprocess.check_output(command)), shards.catalog.in_folds(["1"])
    ours = zip(clips, shards.read(clips), strict=True)
    assert theirs == {shards.catalog.entries[i].id: frames.features.tolist() for i, frames in ours}
