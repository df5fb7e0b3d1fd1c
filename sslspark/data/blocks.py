"""A table's rows as Arrow blocks, and the columns of those as plain arrays."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import hash_uniform
from sslspark.engine import Blocks
from sslspark.errors import InputError


@dataclass(frozen=True)
class TableBlock:
    """Consecutive rows of a table, which can name a row in a message."""

    table: pa.Table
    start: int
    id_col: str | None = None

    def __len__(self) -> int:
        return self.table.num_rows

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(self.start, self.start + len(self))

    def column(self, name: str) -> pa.Array:
        return plain(self.table[name])

    def sample(self, rate: float) -> np.ndarray:
        """The positions of about this share of the rows, the same rows however the table is split."""
        return np.flatnonzero(hash_uniform(self.numbers, 0) < rate)

    def refuse(self, bad: np.ndarray, column: str, problem: str) -> None:
        """Raise for the first of the `bad` positions, if there is one."""
        if len(bad):
            position = int(bad[0])
            identity = self.table[self.id_col][position].as_py() if self.id_col else None
            row = f"row {self.start + position + 1}" if identity is None else f"the row with id {identity!r}"
            raise InputError(f"column {column!r} {problem} in {row}")


def plain(column: pa.ChunkedArray) -> pa.Array:
    """One array, without dictionary encoding and with the one string type that every kernel takes."""
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    kind = pa.large_string() if is_text(kind) else kind
    column = column if column.type == kind else column.cast(kind)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def where(condition: pa.Array) -> np.ndarray:
    return pc.indices_nonzero(condition).to_numpy()


def count_true(condition: pa.Array) -> int:
    return int(pc.sum(condition, min_count=0).as_py())  # in pyarrow 14, `true_count` can crash


def all_true(condition: pa.Array) -> bool:
    """Leaving out nulls."""
    return bool(pc.all(condition, min_count=0).as_py())


def as_blocks(tables: Blocks[pa.Table], starts: np.ndarray, id_col: str | None) -> Blocks[TableBlock]:
    return tables.map(lambda table, index: TableBlock(table, starts[index], id_col), tables.indices())


def append_columns(table: pa.Table, added: pa.Table) -> pa.Table:
    for new_field, column in zip(added.schema, added.columns, strict=True):
        table = table.append_column(new_field, column)
    return table
