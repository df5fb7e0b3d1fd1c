"""The previous run's labels, matched with this run's rows by id."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import TableBlock, plain
from sslspark.data.columns import OUTPUT_COLUMNS, require_column
from sslspark.data.ids import by_hash
from sslspark.data.joins import moved
from sslspark.data.values import convert, tidy, tidy_ids
from sslspark.decision.steadiness import steadied
from sslspark.engine import Blocks
from sslspark.quality.inferred import spelt
from sslspark.scores import UNLABELED, Scores
from sslspark.supervision.sources import row_keys
from sslspark.supervision.tag_lists import as_text
from sslspark.table_corpus import TableCorpus


def spelt_labels(column: pa.ChunkedArray) -> pa.Array:
    """Labels as text that is the same whichever format stored them."""
    return spelt(tidy(as_text(plain(column))))


def published(table: pa.Table, id_col: str | None, prefix: str) -> pa.Table:
    """From an output: its labels, and its ids if rows are to be matched."""

    def column(name: str) -> pa.ChunkedArray:
        return table[require_column(table.column_names, name, "in the previous output")]

    ids = {"id": tidy_ids(plain(column(id_col)))} if id_col else {}
    return pa.table({**ids, "label": spelt_labels(column(prefix + OUTPUT_COLUMNS[0]))})


def beside_previous(rows: Blocks[pa.Table], previous: Blocks[pa.Table]) -> Blocks[pa.Table]:
    """The rows, in other blocks, with the label that each `id` had as `previous`."""
    empty = rows.map(lambda table: table.schema.empty_table()).first()
    parts = {"kind": empty["id"].type, "count": rows.count}
    now, before = (tables.map(_by_id, **parts).exchange(rows.count) for tables in (rows, previous))
    return now.map(_matched, before, empty=empty)


def held_steady(
    source: TableCorpus, scores: Blocks[Scores], previous: Blocks[pa.Table], least: float
) -> Blocks[Scores]:
    names = spelt_labels(pa.chunked_array([source.classes]))
    with scores.engine.scope() as results:
        matched = beside_previous(source.blocks.map(_numbered_ids), previous).keep()
        codes = matched.map(lambda table: pc.index_in(plain(table["previous"]), names).fill_null(UNLABELED).to_numpy())
        earlier = moved(codes, matched.map(lambda table: table["number"].to_numpy()), source.starts)
        if not earlier.map(lambda own: np.count_nonzero(own != UNLABELED)).sum():
            source.corpus.log.warn(
                "`steady` had no effect, as the previous run gave no id of the input one of its classes"
            )
        results.append(scores.map(steadied, earlier, least=least).keep())
    return results[0]


def _numbered_ids(block: TableBlock) -> pa.Table:
    return pa.table({"id": row_keys(block), "number": block.numbers})


def _by_id(rows: pa.Table, kind: pa.DataType, count: int) -> Iterator[tuple[int, pa.Table]]:
    """Each row, for the block that the hash of its id picks."""
    ids = convert(plain(rows["id"]), kind)
    return by_hash(rows.drop_columns("id").append_column("id", ids).filter(ids.is_valid()), "id", count)


def _matched(arrived: list[pa.Table], earlier: list[pa.Table], empty: pa.Table) -> pa.Table:
    now = pa.concat_tables(arrived or [empty])
    if not earlier:
        return now.append_column("previous", pa.nulls(len(now), pa.large_string()))
    before = pa.concat_tables(earlier)
    return now.append_column(
        "previous", plain(before["label"]).take(pc.index_in(plain(now["id"]), plain(before["id"])))
    )
