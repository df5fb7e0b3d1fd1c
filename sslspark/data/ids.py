"""Row ids: their hashes, and checking that they are unique."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import groups, hash64
from sslspark.data.blocks import TableBlock, plain, where
from sslspark.data.values import tidy
from sslspark.engine import Blocks
from sslspark.errors import InputError

# The last two ids: one with a digit, and then a word for a sum.
TOTALS_ROW = re.compile(r"\D*\d.*\n(grand )?(totals?|sum):?", re.IGNORECASE)
# Tables of ids and row numbers, each id in the block that its hash picks.
Directory = Blocks[list[pa.Table]]


def index_ids(blocks: Blocks[TableBlock], id_col: str) -> Directory:
    directory = blocks.map(_entries, id_col=id_col).map(by_hash, column="id", count=blocks.count).exchange()
    directory.map(_refuse_repeats, id_col=id_col).collect()
    return directory


def _entries(block: TableBlock, id_col: str) -> pa.Table:
    ids = block.column(id_col)
    if pa.types.is_nested(ids.type):
        raise InputError(f"column {id_col!r} holds {ids.type}, which cannot be an id; choose another with `id_col`")
    ids = tidy(ids)
    TableBlock(block.table, block.start).refuse(where(ids.is_null()), id_col, "has no id")
    if TOTALS_ROW.fullmatch("\n".join(map(str, ids[-2:].to_pylist()))):
        raise InputError(f"the row with id {ids[-1].as_py()!r} looks like a spreadsheet's totals; remove it")
    return pa.table({"id": ids, "number": block.numbers})


def by_hash(table: pa.Table | None, column: str, count: int) -> Iterator[tuple[int, pa.Table]]:
    if table:
        for target, rows in groups(hash_ids(plain(table[column])) % np.uint64(count)):
            yield target, table.take(rows)


def hash_ids(ids: pa.Array) -> np.ndarray:
    """The same in every process, unlike Python's hash of a string."""
    if pa.types.is_integer(ids.type):
        return hash64(ids.to_numpy())
    text = ids if "binary" in str(ids.type) else ids.cast(pa.large_string())
    _, offsets, content = pa.concat_arrays([text.cast(pa.large_binary())]).buffers()
    starts = np.frombuffer(offsets, np.int64, len(ids) + 1)
    places = np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))
    terms = hash64(places << 8 | np.frombuffer(content, np.uint8, starts[-1]))
    return np.add.reduceat(np.append(terms, np.uint64(0)), starts[:-1])


def _refuse_repeats(entries: list[pa.Table], id_col: str) -> None:
    if entries:
        values, counts = pc.value_counts(pa.concat_tables(entries)["id"]).flatten()
        for row in where(pc.greater(counts, 1))[:1]:
            raise InputError(f"column {id_col!r} repeats the id {values[row].as_py()!r}; each row needs its own")
