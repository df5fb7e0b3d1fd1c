"""A saved model applied to a whole input: streamed on one machine, or block by block on Spark."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather

from sslspark.engine import Blocks, Engine, LocalEngine
from sslspark.errors import InputError
from sslspark.journal import Journal
from sslspark.saving.model import Request, TableModel
from sslspark.tables import files
from sslspark.tables.formats import Piece, is_delimited
from sslspark.tables.formats.guards import count_formulas, guarded
from sslspark.tables.publishing import staged
from sslspark.tables.storage import locate
from sslspark.tables.values import with_number_types
from sslspark.workflows.whole_sequences import gathered_sequences, scattered_sequences

# What one core works on at a time.
PART_ROWS = 1 << 14
PART_BYTES = 16 << 20


def predict_file(
    model: TableModel,
    request: Request,
    source: Path,
    pieces: Sequence[Piece],
    output: Path,
    overwrite: bool,
    verbatim: bool,
    journal: Journal,
) -> Counter:
    """Write the rows in their order, holding a few parts at a time. Returns the rows by their label's source."""
    model.added_schema(pieces[0].schema, request)
    files.check_output(output, overwrite)
    read = partial(_parts, pieces)
    parts = scattered_sequences(read, model) if model.sequential else read()
    counts: Counter = Counter()

    def predicted(engine: Engine) -> Iterator[pa.Table]:
        while some := list(islice(parts, engine.cores)):
            with engine.scope():
                results = _predicted(
                    engine.scatter(some), list(map(len, some)), counts.total(), model, request
                ).collect()
            for table in results:
                counts.update(_sources(table, request))
                yield table
        if not counts:
            raise InputError(f"{source} has no rows")

    with LocalEngine() as engine:
        tables = predicted(engine)
        if is_delimited(output):
            tables = tables if verbatim else _guarded(tables, journal)
        elif locate(engine, str(source)).holds_text():
            tables = _with_number_types(engine, tables, output)
        files.write_batches(tables, output, overwrite)
    return counts


def predict_blocks(
    model: TableModel, request: Request, tables: Blocks[pa.Table], ordered: bool
) -> tuple[Blocks[pa.Table], Counter]:
    if model.sequential:
        if not (ordered or model.columns.order_col):
            raise InputError("Spark does not keep the order of this table's rows; name it with --order-col")
        tables = gathered_sequences(tables, model).keep()
    results = _predicted(tables, tables.map(len).collect(), 0, model, request).keep()
    return results, results.map(_sources, request=request).sum()


def _predicted(
    tables: Blocks[pa.Table], sizes: list[int], first: int, model: TableModel, request: Request
) -> Blocks[pa.Table]:
    starts = list(accumulate(sizes, initial=first))
    return tables.map(lambda table, index: model.predict(table, request, starts[index]), tables.indices())


def _sources(table: pa.Table, request: Request) -> Counter:
    sources, counts = pc.value_counts(table[f"{request.output_prefix}label_source"]).flatten()
    return Counter(dict(zip(sources.to_pylist(), counts.to_pylist(), strict=True)))


def _parts(pieces: Sequence[Piece]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    n_rows = n_bytes = 0
    for batch in (batch for piece in pieces for batch in piece.batches()):
        held.append(batch)
        n_rows, n_bytes = n_rows + batch.num_rows, n_bytes + batch.nbytes
        if n_rows >= PART_ROWS or n_bytes >= PART_BYTES:
            yield pa.Table.from_batches(held)
            held, n_rows, n_bytes = [], 0, 0
    if n_rows:
        yield pa.Table.from_batches(held)


def _guarded(tables: Iterable[pa.Table], journal: Journal) -> Iterator[pa.Table]:
    total = 0
    for index, table in enumerate(tables):
        total += count_formulas(table, with_header=index == 0)
        yield guarded(table)
    journal.facts["guarded_cells"] = total


def _with_number_types(engine: Engine, tables: Iterable[pa.Table], output: Path) -> Iterator[pa.Table]:
    """Only the last row settles whether a column of text is all numbers, so the parts wait on disk until then."""
    with staged(output) as folder:
        folder.mkdir()
        paths: list[Path] = []
        for table in tables:
            paths.append(folder / str(len(paths)))
            feather.write_feather(table, paths[-1])
        typed = with_number_types(engine.scatter(paths).map(feather.read_table))
        schema = typed.map(lambda table: table.schema).collect()[0]
        yield from (feather.read_table(path).cast(schema) for path in paths)
