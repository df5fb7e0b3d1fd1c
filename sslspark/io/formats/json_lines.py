"""JSON Lines. A column's type comes from every line, and text stays text even where it looks like a date."""

import glob
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.io.formats.pieces import BATCH_ROWS, MOST_LINE_BYTES, Piece, compression_of, open_duckdb, reading

EXPECTED = "JSON Lines"
MOST_KEYS = 100_000
UNSIGNED_64_BITS = r"[:\s]([1-9]\d{19}|9[2-9]\d{17})\s*[,}]"


def open_pieces(path: Path) -> list[Piece]:
    survey = (
        "select json_group_structure(json), count(*), sum(strlen(json)), bool_or(regexp_matches(json, $unsigned)) "
        "from read_json_objects($path, format='auto', compression=$compression, maximum_object_size=$limit)"
    )
    with reading(path, EXPECTED, duckdb.Error), open_duckdb() as connection:
        [found] = connection.execute(survey, {"unsigned": UNSIGNED_64_BITS, **_source(path)}).fetchall()
        structure, n_rows, n_bytes, unsigned = found
        if n_rows == 0:
            return []
        if not isinstance(keys := json.loads(structure), dict) or len(keys) > MOST_KEYS:
            raise InputError(f"each line of {path} must be a JSON object, with at most {MOST_KEYS:,} keys in all")
        columns = {key: str(_type(kind, unsigned)) for key, kind in keys.items()}
        file = JsonFile(path, columns, (n_rows, int(n_bytes)))
        schema = file.rows(connection).limit(0).to_arrow_table().schema
    # A key that is always null has no type, and takes that of the other files or of `labels`.
    fields = (
        pa.field(key, pa.null() if keys[key] == "NULL" else kind) for key, kind in zip(keys, schema.types, strict=True)
    )
    return [replace(file, schema=pa.schema(fields))]


@dataclass(frozen=True)
class JsonFile(Piece):
    path: Path
    columns: dict[str, str]
    counted: tuple[int, int]
    schema: pa.Schema = None

    def size(self) -> tuple[int, int]:
        return self.counted

    def batches(self) -> Iterator[pa.RecordBatch]:
        with reading(self.path, EXPECTED, duckdb.Error), open_duckdb() as connection:
            for batch in self.rows(connection).to_arrow_reader(BATCH_ROWS):
                columns = [
                    pa.nulls(len(column)) if pa.types.is_null(kind) else column
                    for column, kind in zip(batch.columns, self.schema.types, strict=True)
                ]
                yield pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def rows(self, connection: Any) -> Any:
        path, compression, limit = _source(self.path).values()
        options = {"format": "auto", "records": "true", "hive_partitioning": False, "maximum_object_size": limit}
        return connection.read_json(path, columns=self.columns, compression=compression, **options)


def _source(path: Path) -> dict[str, Any]:
    return {"path": glob.escape(str(path)), "compression": compression_of(path), "limit": MOST_LINE_BYTES}


def _type(kind: Any, unsigned: bool) -> Any:
    """DuckDB's type for a part of the structure that it found. Values of mixed types become text."""
    if isinstance(kind, dict):
        return duckdb.struct_type({key: _type(part, unsigned) for key, part in kind.items()})
    if isinstance(kind, list):
        return duckdb.list_type(_type(kind[0], unsigned))
    plainer = {"JSON": "VARCHAR", "NULL": "VARCHAR", "HUGEINT": "BIGINT"} | ({} if unsigned else {"UBIGINT": "BIGINT"})
    return duckdb.sqltype(plainer.get(kind, kind))
