"""Cutting rows into parts that each hold whole sequences, for a model that labels a sequence at once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sslspark.arrays import groups
from sslspark.engine import Blocks
from sslspark.features.sequences import read_steps
from sslspark.persistence.model import TableModel


def sorted_sequences(tables: Iterable[pa.Table], model: TableModel) -> Iterator[pa.Table]:
    """For rows that come one sequence after another."""

    def cuts() -> Iterator[tuple[pa.Table, int | None]]:
        previous = None
        for table in filter(len, tables):
            keys = _keys(table, model)
            starts = np.flatnonzero(np.append(keys[0] != previous, keys[1:] != keys[:-1]))
            previous = keys[-1]
            yield table, int(starts[-1]) if len(starts) else None

    return _recut(cuts())


def scattered_sequences(read: Callable[[], Iterable[pa.Table]], model: TableModel) -> Iterator[pa.Table]:
    """For rows in any order, which is kept. They are read twice, first to see where each sequence ends."""
    ends: dict[int, int] = {}
    start = 0
    for table in read():
        ends.update(zip(_keys(table, model, start).tolist(), range(start, start + len(table)), strict=True))
        start += len(table)

    def cuts() -> Iterator[tuple[pa.Table, int | None]]:
        start = reach = 0
        for table in filter(len, read()):
            reaches = np.maximum.accumulate([reach, *map(ends.__getitem__, _keys(table, model).tolist())])[1:]
            closed = np.flatnonzero(reaches == np.arange(start, start + len(table)))
            start, reach = start + len(table), reaches[-1]
            yield table, int(closed[-1]) + 1 if len(closed) else None

    return _recut(cuts())


def gathered_sequences(tables: Blocks[pa.Table], model: TableModel) -> Blocks[pa.Table]:
    """Each sequence in one block, its rows in their order."""
    return tables.map(_outbox, model=model, count=tables.count).exchange().map(pa.concat_tables)


def _outbox(table: pa.Table, model: TableModel, count: int) -> list[tuple[int, pa.Table]]:
    places = dict(groups(_keys(table, model) % count))
    # Every block gets a message, so that an empty one still has its columns.
    return [(target, table.take(places[target]) if target in places else table[:0]) for target in range(count)]


def _keys(table: pa.Table, model: TableModel, start: int = 0) -> np.ndarray:
    return read_steps(model.block(table, start), replace(model.columns, order_col=None))[:, 0]


def _recut(cuts: Iterable[tuple[pa.Table, int | None]]) -> Iterator[pa.Table]:
    """Each table comes with its last place, if any, that no sequence spans."""
    held: list[pa.Table] = []
    for table, cut in cuts:
        if cut is not None:
            if len(whole := pa.concat_tables([*held, table[:cut]])):
                yield whole
            held, table = [], table[cut:]
        held.append(table)
    if any(map(len, held)):
        yield pa.concat_tables(held)
