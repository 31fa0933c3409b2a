"""TFRecord framing: a length, its CRC, the payload, and the payload's CRC."""

import struct
from typing import IO

import google_crc32c

from lscnet_jax.errors import DamagedError


def _masked_crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return b"".join([length, _masked_crc(length), payload, _masked_crc(payload)])


def read_record(file: IO[bytes], offset: int) -> bytes:
    """The checked payload of the record that begins at `offset`."""
    file.seek(offset)
    header = file.read(12)
    if len(header) == 12 and header[8:] == _masked_crc(header[:8]):
        payload = file.read(struct.unpack("<Q", header[:8])[0])
        if file.read(4) == _masked_crc(payload):
            return payload
    raise DamagedError(f"the record at byte {offset} is cut short or fails its CRC")
