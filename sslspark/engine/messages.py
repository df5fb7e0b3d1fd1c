"""Messages as the rows of a DataFrame.

A message is cut into parts, so that no row comes near the limits of Arrow or of Spark Connect.
`sender` and `position` order the messages of one block. A row without a payload only wakes its block.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql.types import BinaryType, IntegerType, StructField, StructType

from sslspark.engine.packing import pack, unpack
from sslspark.engine.tasks import compute, open_inbox, post

ADDRESS = ("block", "sender", "position", "part")
MESSAGES = StructType([*(StructField(name, IntegerType()) for name in ADDRESS), StructField("payload", BinaryType())])
# Small enough for the JVM to allocate as an ordinary object.
PART_BYTES = 1 << 18
PARTS_PER_BATCH = 16


def message_rows(block: int, sender: int, position: int, message: Any) -> Iterator[pa.RecordBatch]:
    packed = pa.py_buffer(b"".join(pack(message)))
    for start in range(0, len(packed), PART_BYTES * PARTS_PER_BATCH):
        data = packed[start : start + PART_BYTES * PARTS_PER_BATCH]
        offsets = np.array([*range(0, len(data), PART_BYTES), len(data)], np.int32)
        size = len(offsets) - 1
        payloads = pa.Array.from_buffers(pa.binary(), size, [None, pa.py_buffer(offsets), data])
        address = [np.full(size, value, np.int32) for value in (block, sender, position, start // PART_BYTES)]
        address[-1] += np.arange(size, dtype=np.int32)
        yield pa.record_batch([*address, payloads], MESSAGES.names)


def value_rows(task: bytes, index: int, values: Sequence[Any]) -> Iterator[pa.RecordBatch]:
    return message_rows(index, 0, 0, compute(task, index, values))


def shuffled_rows(task: bytes, index: int, values: Sequence[Any]) -> Iterator[pa.RecordBatch]:
    for position, (target, message) in enumerate(post(task, index, values)):
        yield from message_rows(target, index, position, message)


def read_messages(rows: Iterable[tuple], is_inbox: bool) -> Any:
    """An inbox, or else the only message, from one block's (sender, position, part, payload) rows."""
    ordered = sorted((row for row in rows if row[3] is not None), key=lambda row: row[:3])
    messages = [
        (sender, position, unpack(bytearray().join(row[3] for row in parts)))
        for (sender, position), parts in itertools.groupby(ordered, key=lambda row: row[:2])
    ]
    return open_inbox(messages) if is_inbox else messages[0][2]


def rows_by_block(batches: Iterable[pa.RecordBatch]) -> dict[int, list[tuple]]:
    """Each block's (sender, position, part, payload, ...) rows, which share the batches' memory."""
    rows: dict[int, list[tuple]] = {}
    for batch in batches:
        columns = [
            [payload.as_buffer() if payload.is_valid else None for payload in column]
            if name == "payload"
            else column.to_pylist()
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
        ]
        for row in zip(*columns, strict=True):
            rows.setdefault(row[0], []).append(row[1:])
    return rows
