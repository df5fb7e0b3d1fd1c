"""Rows in the order of their ids, so that the order in which they were stored changes no result."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import groups
from sslspark.data.blocks import TableBlock, all_true, plain
from sslspark.data.joins import moved
from sslspark.data.values import tidy
from sslspark.engine import Blocks

SPLITTER_SAMPLE = 200  # ids for each block
LENGTH_DIGITS = 7


class Reordering(NamedTuple):
    """Between a table's stored order and its ids' order, which are cut into blocks at the same `starts`."""

    starts: np.ndarray
    ranks: Blocks[np.ndarray]  # each stored row's place among the sorted ones
    places: Blocks[np.ndarray]  # each sorted row's place among the stored ones

    @classmethod
    def of(cls, blocks: Blocks[TableBlock], starts: np.ndarray) -> "Reordering | None":
        """For unique ids. None if they ascend already."""
        keys = blocks.map(_sort_keys)
        ascending, ends, samples = keys.map(_survey).sum()
        if all(ascending) and _ascend(pa.concat_arrays(ends).unique()):
            return None
        with blocks.engine.scope() as results:
            sample = pa.concat_arrays(samples).sort()
            splitters = sample.take(np.arange(1, blocks.count) * len(sample) // blocks.count)
            ranges = keys.map(_by_range, blocks, splitters=splitters).exchange().map(_numbers_in_order).keep()
            firsts = np.cumsum([0, *ranges.map(len).collect()])
            ranks = ranges.map(lambda numbers, index: firsts[index] + np.arange(len(numbers)), ranges.indices())
            results += [moved(ranks, ranges, starts), moved(ranges, ranks, starts)]
        return cls(starts, *results)

    def sorted(self, tables: Blocks[pa.Table]) -> Blocks[pa.Table]:
        return moved(tables.map(_movable), self.ranks, self.starts)

    def restored(self, tables: Blocks[pa.Table]) -> Blocks[pa.Table]:
        types = tables.map(lambda table: table.schema)
        return moved(tables.map(_movable), self.places, self.starts).map(pa.Table.cast, types)


def _movable(table: pa.Table) -> pa.Table:
    """In types whose rows Arrow can pick, from any number of chunks."""
    decoded = (pc.run_end_decode(one) if pa.types.is_run_end_encoded(one.type) else one for one in table.columns)
    columns = [one if (kind := _movable_type(one.type)) == one.type else one.cast(kind) for one in decoded]
    return pa.table(columns, table.column_names)


def _movable_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _movable_type(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_movable_type(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        values = kind.value_field.with_type(_movable_type(kind.value_type))
        return pa.list_(values) if pa.types.is_list(kind) else pa.large_list(values)
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)


def _sort_keys(block: TableBlock) -> pa.Array:
    """Shorter texts come first, so that whole numbers have one order whether or not a format stores them as text."""
    ids = tidy(block.column(str(block.id_col)))
    if pa.types.is_integer(ids.type):
        return ids
    text = (ids if "binary" in str(ids.type) else ids.cast(pa.large_string())).cast(pa.large_binary())
    lengths = pc.ascii_lpad(pc.binary_length(text).cast(pa.large_string()), LENGTH_DIGITS, "0")
    return pc.binary_join_element_wise(lengths.cast(text.type), text, pa.scalar(b"", text.type))


def _ascend(keys: pa.Array) -> bool:
    return all_true(pc.less(keys[:-1], keys[1:]))


def _survey(keys: pa.Array) -> tuple[list[bool], list[pa.Array], list[pa.Array]]:
    """Whether the keys ascend, the first and last, and a sample."""
    ends = pa.concat_arrays([keys[:1], keys[-1:]])
    return [_ascend(keys)], [ends], [keys.take(np.arange(0, len(keys), len(keys) // SPLITTER_SAMPLE + 1))]


def _by_range(keys: pa.Array, block: TableBlock, splitters: pa.Array) -> Iterator[tuple[int, pa.Table]]:
    order = pc.sort_indices(pa.concat_arrays([keys, splitters])).to_numpy()
    is_key, table = order < len(keys), pa.table({"key": keys, "number": block.numbers})
    rows = order[is_key]
    for index, chosen in groups(np.cumsum(~is_key)[is_key]):
        yield index, table.take(rows[chosen])


def _numbers_in_order(inbox: list[pa.Table]) -> np.ndarray:
    return plain(pa.concat_tables(inbox).sort_by("key")["number"]).to_numpy() if inbox else np.zeros(0, np.int64)
