"""Which sequence each row of a table is a step of, and where in it."""

import numpy as np
import pyarrow as pa

from sslspark.data.blocks import TableBlock, where
from sslspark.data.columns import Columns
from sslspark.data.ids import hash_ids
from sslspark.data.values import tidy
from sslspark.errors import InputError
from sslspark.features.tabular import column_numbers


def read_steps(block: TableBlock, columns: Columns) -> np.ndarray:
    """For each row, its sequence's key and a number that orders it there. Without a column, the table's order."""
    steps = np.column_stack([np.zeros(len(block), np.int64), block.numbers])
    if name := columns.sequence_col:
        sequences = block.column(name)
        if pa.types.is_nested(sequences.type):
            raise InputError(f"column {name!r} holds {sequences.type}, which cannot name a sequence (`sequence_col`)")
        sequences = tidy(sequences)
        block.refuse(where(sequences.is_null()), name, "names no sequence")
        steps[:, 0] = hash_ids(sequences).view(np.int64)
    if columns.order_col:
        steps[:, 1] = _order(block, columns.order_col)
    return steps


def _order(block: TableBlock, name: str) -> np.ndarray:
    column, problem = block.column(name), "has no number or date to order by"
    if pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type):
        block.refuse(where(column.is_null()), name, problem)
        return column.cast(pa.int64(), safe=False).to_numpy()
    values = column_numbers(block, name)[0].astype(np.float64)
    block.refuse(np.flatnonzero(np.isnan(values)), name, problem)
    # A float's bits are ordered as its size is.
    return np.sign(values).astype(np.int64) * np.abs(values).view(np.int64)
