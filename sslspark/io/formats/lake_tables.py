"""Delta and Iceberg tables at a path, read at their current version through their makers' libraries."""

import glob
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.io.formats.lakes import MARKS
from sslspark.io.formats.pieces import BATCH_ROWS, Piece, reading

DELTA, ICEBERG = "Delta", "Iceberg"
DELTA_SUFFIX = ".delta"
LIBRARIES = {DELTA: "deltalake", ICEBERG: "pyiceberg.table"}


def lake_format(path: Path) -> str | None:
    """Of the table whose own folder this is."""
    return next((name for name in LIBRARIES if path.is_dir() and glob.glob(MARKS[name], root_dir=path)), None)


def is_delta_output(path: Path) -> bool:
    return lake_format(path) == DELTA or path.suffix.lower() == DELTA_SUFFIX


def open_lake(path: Path) -> Piece:
    form = str(lake_format(path))
    library = require_library(form)
    with reading(path, f"a table of {form}", Exception):  # neither library's errors have a common class
        version = library.DeltaTable(path).version() if form == DELTA else _current_metadata(path)
        unread = LakeTable(path, form, version, pa.schema([]))
        return LakeTable(path, form, version, _plain_types(unread.reader().schema))


def require_library(form: str) -> Any:
    try:
        return import_module(LIBRARIES[form])
    except ImportError:
        raise InputError(f"a table of {form} needs sslspark's [lakes] extra; install it") from None


@dataclass(frozen=True)
class LakeTable(Piece):
    path: Path
    form: str
    version: Any  # fixed when the table is opened, so that every pass reads the same rows
    schema: pa.Schema

    def reader(self) -> pa.RecordBatchReader:
        library = require_library(self.form)
        if self.form == ICEBERG:
            return library.StaticTable.from_metadata(self.version).scan().to_arrow_batch_reader()
        # Unlike an Arrow data set, its own engine applies deletion vectors and renamed columns.
        query = library.QueryBuilder().register("source", library.DeltaTable(self.path, self.version))
        return pa.RecordBatchReader.from_stream(query.execute("select * from source"))

    def batches(self) -> Iterator[pa.RecordBatch]:
        with reading(self.path, f"a table of {self.form}", Exception):
            for batch in self.reader():
                yield from pa.Table.from_batches([batch]).cast(self.schema).to_batches(BATCH_ROWS)


def write_delta(tables: Iterable[pa.Table], path: Path) -> None:
    """In one commit, so that readers see the earlier rows until all the new ones are there."""
    tables = iter(tables)
    first, failures = next(tables), []
    schema = pa.schema(one.with_type(pa.string()) if pa.types.is_null(one.type) else one for one in first.schema)

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for table in chain([first], tables):
                yield from table.cast(schema).to_batches()
        except InputError as error:  # the library would wrap it in its own
            failures.append(error)
            raise

    try:
        reader = pa.RecordBatchReader.from_batches(schema, batches())
        require_library(DELTA).write_deltalake(path, reader, mode="overwrite", schema_mode="overwrite")
    except Exception as error:
        raise next(iter(failures), InputError(f"cannot write {path} as a Delta table: {str(error)[:300]}")) from error


def _current_metadata(path: Path) -> str:
    """The last that was written, which its catalog points to unless a commit has failed."""
    files: dict[int, list[Path]] = {}
    for file in path.glob(MARKS[ICEBERG]):
        files.setdefault(int(re.findall(r"\d+", file.name)[0]), []).append(file)
    hint = path / "metadata/version-hint.text"
    last = int(text) if hint.is_file() and (text := hint.read_text().strip()).isdigit() else max(files)
    if len(found := files.get(last, [])) != 1:
        raise InputError(f"only its catalog knows the current version of {path}; name it there, as table:NAME")
    return str(found[0])


def _plain_types(schema: pa.Schema) -> pa.Schema:
    """Without the views and dictionaries that a reader chose for its own speed."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            return plain(kind.value_type)
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return pa.large_list(plain(kind.value_type))
        return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)

    return pa.schema((field.name, plain(field.type)) for field in schema)
