"""`load`, `predict` and `embed`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import feather

from sslspark.api.signature import takes
from sslspark.api.workspace import Workspace
from sslspark.data.blocks import plain
from sslspark.data.columns import require_column
from sslspark.data.values import with_number_types
from sslspark.decision.predictions import Outputs
from sslspark.engine import Blocks, Engine
from sslspark.errors import InputError
from sslspark.features.featurizers import ship_encoders
from sslspark.io import files
from sslspark.io.formats import find_pieces, is_delimited, suffix_of
from sslspark.io.formats.guards import count_formulas, guarded
from sslspark.io.formats.pieces import Piece
from sslspark.io.publishing import staged
from sslspark.io.storage import is_name, is_url, locate
from sslspark.log import RunLog
from sslspark.options import Options
from sslspark.persistence.estimators import as_estimator, as_table_model
from sslspark.persistence.model import TableModel
from sslspark.persistence.whole_sequences import gathered_sequences, scattered_sequences
from sslspark.supervision.sources import count_labels
from sslspark.table_corpus import add_features

ROLES = ("label_col", "id_col", "features_col", "sequence_col", "order_col")
# What one core works on at a time.
PART_ROWS = 1 << 14
PART_BYTES = 16 << 20


class Written(NamedTuple):
    """What `predict` wrote."""

    sources: Counter  # rows by their `label_source`
    guarded_cells: int | None


def load(path: str | Path) -> Any:
    """A saved model as a fitted estimator, whether an estimator, the command line or Spark ML saved it.

    A URL is read through the active Spark session.
    """
    return as_estimator(TableModel.load(path))


@takes("predict")
def predict(model: Any, table: Any, *, options: Options, log: RunLog) -> Any:
    """The table with `prediction`, `confidence` and `label_source`. A label that a row already has is kept.

    `model` is a fitted estimator, such as a result's `model`, or a saved one's folder. With `output` the rows are
    streamed there, in bounded memory, and only their counts come back.
    """
    # A model on this machine is checked before Spark starts.
    is_remote, outputs = is_name(model) and is_url(str(model)), options.part(Outputs)
    if is_remote and options.engine == "local":
        raise InputError(f"{model} is a URL, which needs `engine='spark'`")
    fitted = None if is_remote else _pointed(model, options)
    with Workspace(table, options, log, model, sized=False, named=fitted.needed if fitted else ()) as workspace:
        fitted = fitted or _pointed(model, options)
        if options.output:
            workspace.check_output(options.output, options.overwrite)
            if is_name(table) and not workspace.engine.distributed:
                return _stream(fitted, workspace, options)
        tables = workspace.read(lambda names: fitted.find_columns(names).values())
        schema = _added_schema(fitted, tables.map(lambda part: part.schema).first(), options)
        if fitted.sequential:
            if not (workspace.ordered or fitted.columns.order_col):
                raise InputError("Spark does not keep the order of this table's rows; name it with `order_col`")
            if workspace.engine.distributed:
                tables = gathered_sequences(tables, fitted).keep()
            else:
                tables = tables.engine.scatter([pa.concat_tables(tables.collect())])
        ship_encoders(fitted.featurizer, workspace.engine.ship)
        results = _predicted(tables, 0, fitted, outputs).keep()
        if not options.output:
            return workspace.extended(results, schema, None if fitted.form else fitted.label_col)
        return Written(results.map(_sources, outputs=outputs).sum(), workspace.write(results, options.output, options))


@takes("embed")
def embed(table: Any, *, options: Options, log: RunLog) -> Any:
    """The table with a column `features` of the vectors that a fit would make, so that later fits need not.

    With `output` the rows are written there, and only the vectors' length comes back.
    """
    if options.output and (is_delimited(options.output) or suffix_of(options.output) == ".xlsx"):
        raise InputError(f"cannot write vectors to {options.output}: name the output .parquet")
    with Workspace(table, options, log) as workspace:
        if options.output:
            workspace.check_output(options.output, options.overwrite, embedding=True)
        tables, inputs = workspace.read_corpus(for_labelling=False)
        with log.stage("features"):
            tables, n_features = add_features(tables, inputs.columns, log)
        if not options.output:
            return workspace.extended(tables, pa.schema(tables.map(lambda part: [part.field(-1)]).collect()[0]))
        workspace.write(tables, options.output, options, embedding=True)
    return n_features


def _pointed(model: Any, options: Options) -> TableModel:
    if not (is_name(model) or hasattr(model, "model_")):
        raise InputError(f"the model must be a fitted estimator or a saved one's folder, not {type(model).__name__}")
    fitted, listed = TableModel.load(model) if is_name(model) else as_table_model(model), options.feature_cols
    roles = {role: getattr(options, role) for role in ROLES}
    roles["feature_cols"] = listed.split(",") if isinstance(listed, str) else listed
    return fitted.with_columns(options.unlabeled, options.accept_labels, **roles)


def _added_schema(model: TableModel, schema: pa.Schema, options: Options) -> pa.Schema:
    """A model does without labels and ids, but a name that was given must not be a slip."""
    for role in ROLES:
        if name := getattr(options, role):
            require_column(schema.names, name, f"`{role}`")
    return model.added_schema(schema, options.part(Outputs))


def _stream(model: TableModel, workspace: Workspace, options: Options) -> Written:
    """From a file to a file, in the rows' order, holding a few parts at a time."""
    engine = workspace.engine
    source = Path(workspace.table)
    output = Path(options.output)
    outputs = options.part(Outputs)
    pieces = workspace.pieces or find_pieces(source, workspace.said)
    _added_schema(model, pieces[0].schema, options)
    parts = scattered_sequences(partial(_parts, pieces), model) if model.sequential else _parts(pieces)
    counts, formulas, guards = Counter[str](), list[int](), is_delimited(output) and not options.verbatim

    def predicted() -> Iterator[pa.Table]:
        while some := list(islice(parts, engine.cores)):
            with engine.scope():
                results = _predicted(engine.scatter(some), counts.total(), model, outputs).collect()
            for table in results:
                counts.update(_sources(table, outputs))
                formulas.append(count_formulas(table, with_header=not formulas) if guards else 0)
                yield guarded(table) if guards else table
        if not counts:
            raise InputError(f"{source} has no rows")

    is_typed = is_delimited(output) or not locate(engine, str(source)).holds_text()
    batches = predicted() if is_typed else _with_number_types(engine, predicted(), output)
    files.write_batches(batches, output, options.overwrite)
    return Written(counts, sum(formulas) if guards else None)


def _predicted(tables: Blocks[pa.Table], first: int, model: TableModel, outputs: Outputs) -> Blocks[pa.Table]:
    starts = list(accumulate(tables.map(len).collect(), initial=first))
    return tables.map(lambda table, index: model.predict(table, outputs, starts[index]), tables.indices())


def _sources(table: pa.Table, outputs: Outputs) -> Counter:
    return count_labels(plain(table[f"{outputs.output_prefix}label_source"]))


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
