"""Arrow's values, and the Python ones that only it can spell, each as a table in Arrow's own format."""

import datetime
import decimal
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa


class Form(NamedTuple):
    kinds: Any
    to_table: Callable[[Any], pa.Table]
    from_table: Callable[[pa.Table], Any]


FORMS = {
    "table": Form(pa.Table, lambda table: table, lambda table: table),
    "schema": Form(pa.Schema, lambda schema: pa.Table.from_batches([], schema), lambda table: table.schema),
    "type": Form(
        pa.DataType, lambda kind: pa.Table.from_batches([], pa.schema({"": kind})), lambda table: table[0].type
    ),
    "column": Form(pa.ChunkedArray, lambda column: pa.table({"": column}), lambda table: table[0]),
    # Copied, since a slice would be padded with its neighbours.
    "array": Form(
        pa.Array, lambda array: pa.table({"": pa.concat_arrays([array])}), lambda table: table[0].combine_chunks()
    ),
    "scalar": Form(
        datetime.date | datetime.time | datetime.timedelta | decimal.Decimal,
        lambda value: pa.table({"": [value]}),
        lambda table: table[0][0].as_py(),
    ),
}
# Places in Arrow's tables Message, DictionaryBatch and RecordBatch.
HEADER, DICTIONARY_DATA, COMPRESSION = 2, 1, 3


def form_of(value: Any) -> str | None:
    return next((name for name, form in FORMS.items() if isinstance(value, form.kinds)), None)


def dump_arrow(form: str, value: Any) -> pa.Buffer:
    table, sink = FORMS[form].to_table(value), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write(table)
    return sink.getvalue()


def load_arrow(form: str, data: memoryview) -> Any:
    if any(map(_is_compressed, pa.ipc.MessageReader.open_stream(pa.py_buffer(data)))):
        raise ValueError("an Arrow value is compressed, and could unpack to any size")
    table = pa.ipc.open_stream(pa.py_buffer(data)).read_all()
    table.validate(full=True)
    return FORMS[form].from_table(table)


def _is_compressed(message: pa.ipc.Message) -> bool:
    """pyarrow tells only by unpacking it, so this reads the message's FlatBuffer."""
    metadata = message.metadata

    def number(code: str, place: int) -> int:
        return struct.unpack_from(code, metadata, place)[0]

    def child(table: int, field: int) -> int:
        directory, entry = table - number("<i", table), 4 + 2 * field
        offset = number("<H", directory + entry) if entry < number("<H", directory) else 0
        return offset and table + offset + number("<I", table + offset)

    header = child(number("<I", 0), HEADER)
    batch = child(header, DICTIONARY_DATA) if message.type == "dictionary" else header
    return message.type != "schema" and bool(child(batch, COMPRESSION))
