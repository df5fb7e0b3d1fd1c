"""The apostrophe that keeps a spreadsheet from running a cell of a CSV or TSV file, put on and taken off.

The patterns look past apostrophes, which makes the guard reversible: '=1 is written as ''=1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import is_text, plain
from sslspark.io.formats.pieces import Piece

GUARD = "'"
# Wide signs and currencies are alternatives, not sets, so that the patterns hold for bytes too.
FORMULA = "^'*(?:[\t\r]|\\s*(?:[-=+@]|\uff0d|\uff1d|\uff0b|\uff20))"
AMOUNT = r"(?:\$|€|£|¥)?(?:\d[\d,.]*|[.,]\d+)(?:e[-+]?\d+)?(?: ?(?:%|€))?"
INERT = rf"(?i)^'*\s*(?:[-+](?:{AMOUNT}|inf|infinity|nan)|[-=+@]*)\s*$"  # a number, or signs alone
# In the metadata of a table that was read whole: which guards are off it already.
TAKEN_OFF, FORMULAS, ALL = b"sslspark.guards", b"formulas", b"all"
FIRST_CELLS = 16


def are_formulas(cells: pa.Array) -> pa.Array:
    if _are_numbers(cells):
        return pa.repeat(False, len(cells))
    found = pc.match_substring_regex(cells, FORMULA).fill_null(False)
    if not found.true_count:
        return found
    return pc.replace_with_mask(found, found, pc.invert(pc.match_substring_regex(cells.filter(found), INERT)))


def count_formulas(table: pa.Table, with_header: bool) -> int:
    header = pa.array(table.column_names * with_header, pa.string())
    columns = chain([header], (_cells(column) for column in table.columns if _is_text_or_bytes(column.type)))
    return sum(are_formulas(cells).true_count for cells in columns)


def guarded(table: pa.Table) -> pa.Table:
    columns = [_guarded(_cells(column)) if _is_text_or_bytes(column.type) else column for column in table.columns]
    return pa.table(columns, _guarded(pa.array(table.column_names, pa.string())).to_pylist())


def marked(table: pa.Table, taken_off: bytes) -> pa.Table:
    return table.replace_schema_metadata({**(table.schema.metadata or {}), TAKEN_OFF: taken_off})


@dataclass(frozen=True)
class Unguarded(Piece):
    """A piece whose columns are all text, as it was before it was guarded."""

    piece: Piece

    @cached_property
    def schema(self) -> pa.Schema:
        names = _unguarded(pa.array(self.piece.schema.names, pa.string())).to_pylist()
        if len(set(names)) < len(names):  # only some are guarded, so the apostrophes are the file's own
            return self.piece.schema
        return pa.schema(zip(names, self.piece.schema.types, strict=True))

    def estimated_rows(self) -> float:
        return self.piece.estimated_rows()

    def size(self) -> tuple[int, int]:
        return self.piece.size()

    def first_batch(self) -> list[pa.RecordBatch]:
        return list(map(self._batch, self.piece.first_batch()))

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield from map(self._batch, self.piece.batches())

    def _batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(list(map(_unguarded, batch.columns)), schema=self.schema)


def _is_text_or_bytes(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return is_text(kind) or str(kind) in ("binary", "large_binary")


def _cells(column: pa.ChunkedArray) -> pa.Array:
    return cells if is_text((cells := plain(column)).type) else cells.cast(pa.large_binary())


def _are_numbers(cells: pa.Array) -> bool:
    """Far quicker than the patterns, on a column of numbers that was read as text."""
    try:
        for some in (cells[:FIRST_CELLS], cells):
            some.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _guarded(cells: pa.Array) -> pa.Array:
    if not (found := are_formulas(cells)).true_count:
        return cells
    return pc.if_else(found, pc.binary_replace_slice(cells, 0, 0, GUARD), cells)


def _unguarded(cells: pa.Array) -> pa.Array:
    content = cells.buffers()[-1]
    if content is None or GUARD.encode() not in content.to_pybytes():
        return cells
    if not (found := pc.starts_with(cells, GUARD).fill_null(False)).true_count:
        return cells
    return pc.if_else(pc.and_(found, are_formulas(cells)), pc.binary_replace_slice(cells, 0, 1, ""), cells)
