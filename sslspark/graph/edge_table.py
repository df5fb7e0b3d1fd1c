"""A table of edges between ids, as edges between row numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import plain, where
from sslspark.data.columns import find_column, require_column
from sslspark.data.ids import Directory, by_hash
from sslspark.data.values import convert, parse_numbers, tidy
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.graph.blocks import Edges
from sslspark.graph.conversions import unusable_weights


def resolve_edges(edges: Blocks[pa.Table], directory: Directory, id_kind: pa.DataType) -> Blocks[Edges]:
    """From tables of src, dst and an optional weight."""
    edges = edges.map(_typed_edges, id_kind=id_kind)
    for end in ("src", "dst"):
        arrivals = edges.map(by_hash, column=end, count=directory.count).exchange(directory.count)
        edges = arrivals.map(_look_up, directory, end=end)
    return edges.map(_as_edges).keep()


def _typed_edges(table: pa.Table, id_kind: pa.DataType) -> pa.Table:
    typed = {}
    for end in ("src", "dst"):
        given = tidy(plain(table[require_column(table.column_names, end, "in `edges`")]))
        typed[end] = convert(given, id_kind)
        _refuse_unknown(given, typed[end], end)
    name = find_column(table.column_names, "weight")
    weights = parse_numbers(plain(table[name])).astype(np.float64) if name else np.ones(table.num_rows)
    for row in unusable_weights(weights)[:1]:
        raise InputError(
            f"the edge from {typed['src'][row].as_py()!r} to {typed['dst'][row].as_py()!r} has weight "
            f"{table[name][row].as_py()!r}; weights must be finite and not negative"
        )
    return pa.table({**typed, "weight": weights})


def _look_up(arrivals: list[pa.Table], entries: list[pa.Table], end: str) -> pa.Table | None:
    if not arrivals:
        return None
    edges = pa.concat_tables(arrivals)
    ids, numbers = plain(edges[end]), pa.nulls(edges.num_rows)
    if entries:
        known = pa.concat_tables(entries)
        numbers = plain(known["number"]).take(pc.index_in(ids, plain(known["id"])))
    _refuse_unknown(ids, numbers, end)
    return edges.set_column(edges.column_names.index(end), end, numbers)


def _refuse_unknown(ids: pa.Array, found: pa.Array, end: str) -> None:
    for row in where(found.is_null())[:1]:
        raise InputError(f"an edge's {end} is {ids[row].as_py()!r}, which is not an id in the input")


def _as_edges(table: pa.Table | None) -> Edges:
    if table is None:
        return Edges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    return Edges(*(column.to_numpy() for column in table.columns))
