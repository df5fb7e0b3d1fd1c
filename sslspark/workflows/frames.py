"""`sslspark.label`: a pandas, Polars, Arrow or Spark table in, and the same kind out."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from sslspark.arrays import even_starts
from sslspark.engine import Blocks, Engine, LocalEngine
from sslspark.errors import InputError
from sslspark.journal import Journal
from sslspark.methods import DEFAULT_METHOD, make_method
from sslspark.methods.base import Method
from sslspark.quality.report import check_report
from sslspark.saving.model import check_saving
from sslspark.tables.columns import Columns
from sslspark.tables.corpus import Inputs
from sslspark.tables.listed import class_names
from sslspark.vetting.labels import as_list, listed_classes
from sslspark.workflows.labelling import Job, Labelled, ReportRequest, append_columns, label_tables

FRAMES = ("DataFrame", "LazyFrame")


def label(
    table: Any,
    method: str | Method = DEFAULT_METHOD,
    *,
    labels: Any = None,
    edges: Any = None,
    unlabeled: Any = None,
    classes: Any = None,
    accept_labels: bool = False,
    probabilities: bool = False,
    min_confidence: float = 0.0,
    report: bool | str | Path | None = None,
    report_cols: str | Sequence[str] | None = None,
    checked: Any = None,
    save_model: str | Path | None = None,
    save_graph: str | Path | None = None,
    stages: str | Path | None = None,
    overwrite: bool = False,
    partitions: int | None = None,
    **params: Any,
) -> Any:
    """The table with `prediction`, `confidence` and `label_source` added to every row.

    The keywords are the flags of `sslspark label`, such as `label_col` and `feature_cols`, and the
    method's parameters; `labels`, `edges` and `checked` are tables. `labels` may be a list of tables, of which a
    later one wins, and `classes` is a list or a table of names. A Spark DataFrame is labelled on its
    own cluster. `report="FILE.html"` writes the report; with `report=True` the result is the pair
    (table, report), and a notebook displays the report.

    >>> table = pa.table({"x": [0.0, 0.1, 0.2, 5.0, 5.1, 5.2], "label": ["a", None, None, None, None, "b"]})
    >>> label(table, n_neighbors=2)["prediction"].to_pylist()
    ['a', 'a', 'a', 'b', 'b', 'b']
    """
    if "seed" in params:
        params["random_state"] = params.pop("seed")
    columns = {part.name: params.pop(part.name) for part in fields(Columns) if part.name in params}
    if _library(classes) or isinstance(classes, pa.Table):
        classes = class_names(_to_arrow(classes), columns.get("label_col"))
    listed, classes = list(map(_to_arrow, as_list(labels))), None if classes is None else listed_classes(classes)
    inputs = Inputs(Columns(**columns), unlabeled, listed, classes=classes, accept_labels=accept_labels)
    path, request = report if isinstance(report, str | Path) else None, None
    if report:
        check_report(path, overwrite)
        request = ReportRequest(report_cols, None if checked is None else _to_arrow(checked))
    elif report_cols or checked is not None:
        raise InputError("report_cols and checked are for the report; pass report too")
    job = Job(make_method(method, params), inputs, probabilities, min_confidence, request, stages, save_graph)
    if save_model:
        check_saving(save_model, job.method, overwrite, has_features=edges is None)
    journal = Journal()
    run = _label_on_spark if _library(table) == "pyspark" else _label_locally
    result, labelled = run(table, edges, job, partitions, journal)
    journal.raise_warnings()
    if save_model:
        labelled.model.save(save_model, overwrite)
    if path and labelled.report:
        labelled.report.save(path, overwrite)
    return (result, labelled.report) if report and not path else result


def _label_on_spark(frame: Any, edges: Any, job: Job, partitions: int | None, journal: Journal) -> tuple[Any, Labelled]:
    from sslspark.engine.session import engine_for, extended_schema

    with engine_for(frame.sparkSession, partitions) as engine:
        if edges is not None:
            job = _with_edges(
                job, engine.from_frame(edges) if _library(edges) == "pyspark" else split_table(engine, edges)
            )
        columns = job.inputs.resolve(frame.columns)  # refuses wrong names before any work
        tables = engine.from_frame(frame, volatile=[columns.label_col or "label"])
        labelled = label_tables(tables, job, journal)
        return engine.to_frame(labelled.beside(tables), extended_schema(frame.schema, labelled.schema)), labelled


def _label_locally(table: Any, edges: Any, job: Job, partitions: int | None, journal: Journal) -> tuple[Any, Labelled]:
    job = replace(job, inputs=replace(job.inputs, ordered=True))
    with LocalEngine(partitions) as engine:
        job = job if edges is None else _with_edges(job, split_table(engine, edges))
        if _library(table) == "polars":
            return _label_polars(table, engine, job, journal)
        if _library(table) != "pandas":
            table = _to_arrow(table)
            labelled = label_tables(split_table(engine, table), job, journal)
            return append_columns(table, pa.concat_tables(labelled.added.collect())), labelled
        # The other columns may hold anything, so they never go through Arrow.
        named = table.set_axis([str(name) for name in table.columns], axis=1)
        columns = job.inputs.resolve(list(named.columns))
        used = named[columns.used]
        own = used[columns.label_col] if columns.label_col else None
        if own is not None and own.isna().all():  # its type, often float, says nothing about the labels
            own, used = None, used.assign(**{str(columns.label_col): None})
        if job.report and (shown := job.report.resolve(list(named.columns))):
            used = used.assign(**{name: named[name].astype("string") for name in shown if name not in used})
            job = replace(job, inputs=replace(job.inputs, columns=columns))  # lest a shown column pass for a feature
        labelled = label_tables(split_table(engine, used), job, journal)
        added = pa.concat_tables(labelled.added.collect())
    new = added.to_pandas(integer_object_nulls=True)
    if own is not None:
        new[new.columns[0]] = _typed_like(new[new.columns[0]], own)
    return table.assign(**{name: new[name].array for name in new}), labelled


def _label_polars(table: Any, engine: Engine, job: Job, journal: Journal) -> tuple[Any, Labelled]:
    import polars as pl

    frame = table.lazy().collect()
    labelled = label_tables(split_table(engine, frame), job, journal)
    new = pl.DataFrame(pa.concat_tables(labelled.added.collect()))
    own = frame.schema.get(job.inputs.resolve(frame.columns).label_col)
    if isinstance(own, pl.Enum):
        predictions = new.to_series(0).cast(pl.String)
        unlisted = sorted(set(predictions.drop_nulls().unique()) - set(own.categories))
        new = new.with_columns(predictions.cast(pl.Enum([*own.categories, *unlisted])))
    result = frame.hstack(new)
    return result.lazy() if isinstance(table, pl.LazyFrame) else result, labelled


def _typed_like(predictions: Any, labels: Any) -> Any:
    """In the pandas type of the label column, widened if it cannot hold them."""
    dtype = labels.dtype
    if dtype == "category":
        unlisted = [label for label in predictions.dropna().unique() if label not in dtype.categories]
        dtype = labels.cat.add_categories(unlisted).dtype if len(unlisted) else dtype
    elif dtype.kind in "iub" and predictions.hasnans:
        dtype = labels.convert_dtypes().dtype
    return predictions.astype(object).astype(dtype)


def _with_edges(job: Job, edges: Blocks[pa.Table]) -> Job:
    return replace(job, inputs=replace(job.inputs, edges=edges))


def split_table(engine: Engine, table: Any) -> Blocks[pa.Table]:
    table = _to_arrow(table)
    starts = even_starts(table.num_rows, engine.block_count(table.num_rows, table.nbytes))
    return engine.scatter([table[start:stop] for start, stop in pairwise(starts)])


def _to_arrow(table: Any) -> pa.Table:
    if _library(table) == "pyspark":
        table = table.toArrow() if hasattr(table, "toArrow") else table.toPandas()
    if _library(table) == "polars":
        return table.lazy().collect().to_arrow()
    try:
        return pa.Table.from_pandas(table, preserve_index=False) if _library(table) == "pandas" else pa.table(table)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"expected a pandas, Polars, Arrow or Spark table with one type in each column: {error}"
        ) from error


def _library(table: Any) -> str:
    """By name, so that no library is imported just to be ruled out."""
    return next(
        (kind.__module__.partition(".")[0] for kind in type(table).__mro__[::-1] if kind.__name__ in FRAMES),
        "",
    )
