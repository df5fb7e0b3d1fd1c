"""Parquet files, a row group at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq

from sslspark.data.columns import find_column
from sslspark.errors import InputError
from sslspark.io.formats.pieces import BATCH_ROWS, Loaded, Piece, Reading, reading, suffix_of

# Spark's timestamps would otherwise become nanoseconds, which overflow and which Spark cannot read back.
# A dataset scanner, or pre-buffering, would load a whole row group first, which is several times slower.
PARQUET_OPTIONS = {"coerce_int96_timestamp_unit": "us", "buffer_size": 1 << 20, "pre_buffer": False}
SUFFIXES = (".parquet", ".pq", ".parq")
OTHER_SUFFIXES = ".csv, .tsv, .txt, .jsonl, .xlsx, .feather, .orc, .npy, .npz or .svm"


def open_pieces(path: Path, said: Reading) -> list[Piece]:
    with reading(path, "Parquet"), path.open("rb") as content:
        if suffix_of(path) not in SUFFIXES and content.read(4) != b"PAR1":
            raise InputError(f"{path} is of no known format; a file that is not Parquet must end in {OTHER_SUFFIXES}")
    with reading(path, "Parquet"), pq.ParquetFile(path, **PARQUET_OPTIONS) as file:
        schema, groups = file.schema_arrow, map(file.metadata.row_group, range(file.num_row_groups))
        pieces: list[Piece] = [RowGroup(path, index, schema, _size(group)) for index, group in enumerate(groups)]
    return pieces or [Loaded(schema, [])]


@dataclass(frozen=True)
class RowGroup(Piece):
    path: Path
    index: int
    schema: pa.Schema
    recorded: tuple[int, int]
    columns: list[str] | None = None

    def known_size(self) -> tuple[int, int]:
        return self.recorded

    def narrowed(self, names: Sequence[str | None]) -> Piece:
        if not all(columns := [find_column(self.schema.names, name) for name in names if name]):
            return self  # so that the message can list them all
        return replace(self, schema=pa.schema(map(self.schema.field, columns)), columns=cast(list[str], columns))

    def batches(self) -> Iterator[pa.RecordBatch]:
        with reading(self.path, "Parquet"), pq.ParquetFile(self.path, **PARQUET_OPTIONS) as file:
            yield from file.iter_batches(BATCH_ROWS, [self.index], self.columns, use_threads=False)


def _size(group: Any) -> tuple[int, int]:
    columns = (group.column(index) for index in range(group.num_columns))
    return group.num_rows, sum(max(column.total_uncompressed_size, 4 * column.num_values) for column in columns)
