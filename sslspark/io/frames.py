"""pandas, Polars, Arrow and Spark tables to Arrow, and back to the kind that came in."""

from collections.abc import Collection
from importlib import import_module
from itertools import pairwise
from typing import Any

import pyarrow as pa

from sslspark.arrays import even_starts
from sslspark.data.blocks import append_columns
from sslspark.engine import Blocks, Engine
from sslspark.errors import InputError

FRAMES = ("DataFrame", "LazyFrame")


def library_of(table: Any) -> str:
    """By name, so that no library is imported just to be ruled out."""
    kinds = (kind for kind in type(table).__mro__[::-1] if kind.__name__ in FRAMES)
    return next((kind.__module__.partition(".")[0] for kind in kinds), "")


def to_arrow(table: Any, used: Collection[str] | None = None) -> pa.Table:
    """In pandas, a column that is not `used` may hold anything, and is then kept as text."""
    if library_of(table) == "pyspark":
        table = table.toArrow() if hasattr(table, "toArrow") else table.toPandas()
    if library_of(table) == "polars":
        return table.lazy().collect().to_arrow()
    try:
        if library_of(table) != "pandas":
            return pa.table(table)
        columns = [_from_pandas(column, used is None or str(name) in used) for name, column in table.items()]
        return pa.table(columns, list(map(str, table.columns)))
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"expected a pandas, Polars, Arrow or Spark table with one type in each column: {error}"
        ) from error


def snapshot(table: Any) -> Any:
    """With its rows fixed, since a frame may later be sorted in place, and a lazy one come out in another order."""
    if library_of(table) == "polars":
        return table.clone() if hasattr(table, "height") else table.collect().lazy()
    return table.copy(deep=False) if library_of(table) == "pandas" else table if library_of(table) else to_arrow(table)


def split_table(engine: Engine, table: Any) -> Blocks[pa.Table]:
    table = to_arrow(table)
    starts = even_starts(table.num_rows, engine.block_count(table.num_rows, table.nbytes))
    return engine.scatter([table[start:stop] for start, stop in pairwise(starts)])


def from_arrow(table: pa.Table, like: Any) -> Any:
    """A small table, in the library of `like`."""
    if library_of(like) == "pyspark":
        from sslspark.io.remote.base import positional_schema

        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        return like.sparkSession.createDataFrame(list(rows), positional_schema(table.schema)).toDF(*table.column_names)
    if library_of(like) == "polars":
        return import_module("polars").DataFrame(table)
    return table.to_pandas(integer_object_nulls=True) if library_of(like) == "pandas" else table


def with_columns(table: Any, added: pa.Table, label_col: str | None) -> Any:
    """A table of any library but Spark, with the first added column typed as its `label_col` is."""
    new = from_arrow(added, table)
    if library_of(table) == "polars":
        pl, frame = import_module("polars"), table.lazy().collect()
        if isinstance(own := frame.schema.get(label_col), pl.Enum):
            predictions = new.to_series(0).cast(pl.String)
            unlisted = sorted(set(predictions.drop_nulls().unique()) - set(own.categories))
            new = new.with_columns(predictions.cast(pl.Enum([*own.categories, *unlisted])))
        return frame.hstack(new).lazy() if isinstance(table, pl.LazyFrame) else frame.hstack(new)
    if library_of(table) != "pandas":
        return append_columns(to_arrow(table), added)
    for name, own in table.items():
        if str(name) == label_col and own.notna().any():
            new[new.columns[0]] = _typed_like(new[new.columns[0]], own)
    return table.assign(**{name: new[name].array for name in new})


def _from_pandas(column: Any, is_used: bool) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (TypeError, ValueError, pa.ArrowException):
        if is_used:
            raise
        return pa.array(column.astype("string"), from_pandas=True)


def _typed_like(predictions: Any, labels: Any) -> Any:
    """In the pandas type of the label column, widened if it cannot hold them."""
    dtype = labels.dtype
    if dtype == "category":
        unlisted = [label for label in predictions.dropna().unique() if label not in dtype.categories]
        dtype = labels.cat.add_categories(unlisted).dtype if len(unlisted) else dtype
    elif dtype.kind in "iub" and predictions.hasnans:
        dtype = labels.convert_dtypes().dtype
    return predictions.astype(object).astype(dtype)
