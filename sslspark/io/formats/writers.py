"""Tables into one file, a bounded group of rows at a time."""

import shutil
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sslspark.errors import InputError
from sslspark.io.formats import SEPARATORS
from sslspark.io.formats.pieces import compression_of, open_duckdb
from sslspark.io.formats.workbook_writer import write_workbook
from sslspark.io.spark_types import with_current_record

TEXT_SUFFIXES = (*SEPARATORS, ".jsonl", ".ndjson")
PARQUET_SUFFIXES = ("", ".parquet", ".pq")
WORKBOOK = ".xlsx"
GROUP_ROWS = 1 << 17
GROUP_BYTES = 64 << 20
VALUES_A_BATCH = 1 << 16  # vectors are written in a third less time than with the usual 1,024


def write_file(tables: Iterable[pa.Table], path: Path, suffix: str) -> None:
    groups = _regrouped(tables)
    if (first := next(groups, None)) is None:
        raise InputError("there are no rows to write")
    schema = first.schema
    groups = chain(iter([first]), (group if group.schema == schema else group.cast(schema) for group in groups))
    del first
    if suffix == WORKBOOK:
        write_workbook(groups, path)
        return
    if suffix in TEXT_SUFFIXES:
        _write_text(groups, path, suffix)
        return
    # Trying a dictionary on the numbers in vectors only costs time.
    flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
    settings = {"use_dictionary": flat, "write_statistics": flat, "write_batch_size": VALUES_A_BATCH}
    with pq.ParquetWriter(path, with_current_record(schema), **settings) as writer:
        for group in groups:
            writer.write_table(group, GROUP_ROWS)


def _regrouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    n_rows = n_bytes = 0
    for table in tables:
        held.append(table)
        n_rows, n_bytes = n_rows + table.num_rows, n_bytes + table.nbytes
        if n_rows >= GROUP_ROWS // 2 or n_bytes >= GROUP_BYTES:
            yield pa.concat_tables(held, promote_options="permissive") if len(held) > 1 else table
            held, n_rows, n_bytes = [], 0, 0
    if held:
        yield pa.concat_tables(held, promote_options="permissive") if len(held) > 1 else held[0]


def _write_text(groups: Iterable[pa.Table], path: Path, suffix: str) -> None:
    """DuckDB cannot append, so each later group is written beside the file and copied to its end."""
    import duckdb

    later = path.with_name(f"{path.name}.later")
    with open_duckdb() as connection:
        connection.execute("set timezone = 'UTC'")
        for index, group in enumerate(groups):
            values = {"path": str(later if index else path), "compression": compression_of(path)}
            form = "format json"
            if suffix in SEPARATORS:
                form = f"format csv, delimiter '{SEPARATORS[suffix]}', header {index == 0}"
            try:
                connection.register("rows_out", group)
                connection.execute(f"copy rows_out to $path ({form}, compression $compression)", values).fetchall()
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise OSError(str(error)) from error
            except duckdb.Error as error:
                raise InputError(f"cannot write these columns as {suffix}; use Parquet: {error}") from error
            if index:
                with later.open("rb") as source, path.open("ab") as target:
                    shutil.copyfileobj(source, target)
                later.unlink()
