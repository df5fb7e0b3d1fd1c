"""Values as bytes, in a layout from which arrays are read in place.

    the number of parts | their sizes | the pickle | each array's memory

Each part is padded, so that the arrays are aligned.
"""

import pickle
import struct
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pyarrow as pa

ALIGNMENT = 64


def pack(value: Any, dumps: Callable[..., bytes] | None = None) -> list[bytes | memoryview]:
    """Pieces to write one after another. They share the arrays' memory. By default Spark's pickler writes them."""
    dumps = dumps or import_module("pyspark.cloudpickle").dumps
    buffers: list[pickle.PickleBuffer] = []
    parts = [dumps(compact(value), protocol=5, buffer_callback=buffers.append)]
    parts += [buffer.raw() for buffer in buffers]
    header = struct.pack(f"<{len(parts) + 1}q", len(parts), *map(len, parts))
    return [piece for part in (header, *parts) for piece in (part, bytes(_padding(len(part))))]


def packed_size(value: Any) -> int:
    return sum(map(len, pack(value)))


def unpack(buffer: Any) -> Any:
    (n_parts,) = struct.unpack_from("<q", buffer)
    view, start, parts = memoryview(buffer), 8 * (n_parts + 1), []
    for size in struct.unpack_from(f"<{n_parts}q", buffer, 8):
        start += _padding(start)
        parts.append(view[start : start + size])
        start += size
    return pickle.loads(parts[0], buffers=parts[1:])


def compact(value: Any) -> Any:
    """A pickled slice of Arrow data would carry its whole parent, so Arrow's own format carries it."""
    return _ArrowStream(value) if isinstance(value, pa.Table | pa.RecordBatch) and _is_slice(value) else value


def _is_slice(rows: pa.Table | pa.RecordBatch) -> bool:
    return bool(rows.num_columns == 0 or rows.get_total_buffer_size() > 1.1 * rows.nbytes)


def _padding(size: int) -> int:
    return -size % ALIGNMENT


@dataclass(frozen=True)
class _ArrowStream:
    rows: Any

    def __reduce__(self) -> tuple:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.rows.schema) as writer:
            writer.write(self.rows)
        return _read_stream, (sink.getvalue(), isinstance(self.rows, pa.Table))


def _read_stream(buffer: pa.Buffer, as_table: bool) -> Any:
    reader = pa.ipc.open_stream(buffer)
    return reader.read_all() if as_table else reader.read_next_batch()
