"""A DataFrame's rows as Arrow blocks, in an order that depends on their content alone.

After a join or a shuffle Spark gives rows in a new order each time, even to a retried task. So rows
are sorted by a hash of their values before they are dealt to blocks.
"""

import inspect
import itertools
import math
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructField, StructType

from sslspark.engine.messages import MESSAGES, message_rows
from sslspark.errors import InputError

ROWS_PER_BATCH = 4096
ROWS_MEASURED = 500


def arrow_schema(schema: StructType) -> pa.Schema:
    # Newer versions of pyspark insist on a time zone. Spark's timestamps are instants, so any will do.
    if "timezone" in inspect.signature(to_arrow_schema).parameters:
        return to_arrow_schema(schema, timezone="UTC")
    return to_arrow_schema(schema)


def table_batches(table: pa.Table, schema: pa.Schema) -> list[pa.RecordBatch]:
    return table.cast(schema).to_batches(ROWS_PER_BATCH)


def row_bytes(frame: DataFrame) -> int:
    """Rounded up to a power of two, so that it seldom depends on which rows came first."""
    sizes = frame.limit(ROWS_MEASURED).mapInArrow(_batch_sizes, "bytes long, n_rows long").collect()
    mean = sum(size[0] for size in sizes) / max(1, sum(size[1] for size in sizes))
    return 2 ** math.ceil(math.log2(max(mean, 1)))


def dealt(frame: DataFrame, n_rows: int, count: int, volatile: Collection[int]) -> DataFrame:
    """The rows as messages for `count` blocks. The columns at `volatile` only order rows that are otherwise equal."""
    fields = frame.schema.fields
    place = _hash([field for index, field in enumerate(fields) if index not in volatile])
    tie = _hash([fields[index] for index in volatile])
    hashed = frame.selectExpr("*", f"{place} as place", f"{tie} as tie")
    ordered = hashed.repartition(count, "place").sortWithinPartitions("place", "tie")
    # Copies of a row share a partition, however many they are, and dealing evens that out.
    step = max(1, min(ROWS_PER_BATCH, n_rows // (8 * count)))
    return ordered.mapInArrow(partial(_deal, count, step), MESSAGES)


def checksum(batches: list[pa.RecordBatch]) -> int:
    total = 0
    for batch in batches:
        total = zlib.crc32((batch["place"].to_numpy() + batch["tie"].to_numpy()).tobytes(), total)
    return total


def joined(
    batches: list[pa.RecordBatch], index: int, schema: pa.Schema, names: list[str], checksums: list[int] | None
) -> pa.Table:
    if checksums and checksum(batches) != checksums[index]:
        raise InputError(
            "an executor was lost, and the input gave other rows when it was read again; write it to a table first"
        )
    table = pa.Table.from_batches(batches).select(schema.names) if batches else schema.empty_table()
    return table.cast(schema).combine_chunks().rename_columns(names)


def _hash(fields: list[StructField]) -> str:
    """Spark's hash skips nulls, and refuses maps and variants."""
    terms = ["0"]
    for field in fields:
        refused = any(kind in field.dataType.simpleString() for kind in ("map<", "variant"))
        terms += [f"isnull({field.name})", f"to_json(struct({field.name}))" if refused else field.name]
    return f"xxhash64({', '.join(terms)})"


def _batch_sizes(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield pa.record_batch([[batch.nbytes], [batch.num_rows]], ["bytes", "n_rows"])


def _deal(count: int, step: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    context = TaskContext.get()
    sender = context.partitionId() if context else 0
    positions = itertools.count()
    for batch in batches:
        for start in range(0, batch.num_rows, step):
            position = next(positions)
            yield from message_rows((sender + position) % count, sender, position, batch[start : start + step])
