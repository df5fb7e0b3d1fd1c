"""JSON Lines. A column's type comes from every line, and text stays text even where it looks like a date."""

import glob
import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.io.formats.decoding import TextFile, encoding_of
from sslspark.io.formats.pieces import (
    BATCH_ROWS,
    MOST_LINE_BYTES,
    Piece,
    Reading,
    compression_of,
    open_duckdb,
    reading,
    sample_text,
)

EXPECTED = f"JSON Lines, with no row of over {MOST_LINE_BYTES >> 20} MB"
MOST_KEYS = 100_000
UNSIGNED_64_BITS = r"[:\s]([1-9]\d{19}|9[2-9]\d{17})\s*[,}]"


def open_pieces(path: Path, said: Reading) -> list[Piece]:
    survey = (
        "select json_group_structure(json), count(*), sum(strlen(json)), bool_or(regexp_matches(json, $unsigned)) "
        "from read_json_objects($path, format='auto', compression=$compression, maximum_object_size=$limit)"
    )
    source = TextFile(path, said.encoding)
    with reading(path, EXPECTED, duckdb.Error), _readable(source) as copy, open_duckdb() as connection:
        [found] = connection.execute(survey, {"unsigned": UNSIGNED_64_BITS, **_source(copy)}).fetchall()
        structure, n_rows, n_bytes, unsigned = found
        if n_rows == 0:
            return []
        if not isinstance(keys := json.loads(structure), dict) or len(keys) > MOST_KEYS:
            raise InputError(f"each line of {path} must be a JSON object, with at most {MOST_KEYS:,} keys in all")
        columns = {key: str(_type(kind, unsigned)) for key, kind in keys.items()}
        file = JsonFile(source, columns, (n_rows, int(n_bytes)), _nested_columns(keys, said.named))
        schema = file.rows(connection, copy).limit(0).to_arrow_table().schema
    # A key that is always null has no type, and takes that of the other files or of `labels`.
    fields = (
        pa.field(key, pa.null() if keys[key] == "NULL" else kind) for key, kind in zip(keys, schema.types, strict=True)
    )
    lifted = zip(file.nested, file.lifted(schema.empty_table()), strict=True)
    return [replace(file, schema=pa.schema([*fields, *(pa.field(name, column.type) for name, column in lifted)]))]


@dataclass(frozen=True)
class JsonFile(Piece):
    source: TextFile
    columns: dict[str, str]
    counted: tuple[int, int]
    nested: dict[str, list[str]]  # further columns, with the keys that lead to each
    schema: pa.Schema = None

    def size(self) -> tuple[int, int]:
        return self.counted

    def batches(self) -> Iterator[pa.RecordBatch]:
        with (
            reading(self.source.path, EXPECTED, duckdb.Error),
            _readable(self.source) as copy,
            open_duckdb() as connection,
        ):
            for batch in self.rows(connection, copy).to_arrow_reader(BATCH_ROWS):
                columns = [
                    pa.nulls(len(column)) if pa.types.is_null(kind) else column
                    for column, kind in zip(batch.columns, self.schema.types, strict=False)
                ]
                yield pa.RecordBatch.from_arrays([*columns, *self.lifted(batch)], schema=self.schema)

    def lifted(self, rows: pa.RecordBatch | pa.Table) -> list[pa.Array]:
        return [pc.struct_field(rows[list(self.columns).index(top)], keys) for top, *keys in self.nested.values()]

    def rows(self, connection: Any, copy: Path) -> Any:
        path, compression, limit = _source(copy).values()
        options = {"format": "auto", "records": "true", "hive_partitioning": False, "maximum_object_size": limit}
        return connection.read_json(path, columns=self.columns, compression=compression, **options)


def _readable(source: TextFile) -> AbstractContextManager[Path]:
    """JSON is Unicode, so its start tells its encoding."""
    return source.for_duckdb(encoding_of(sample_text(source.path)[0], source.stated or "utf-8"))


def _nested_columns(keys: dict[str, Any], named: Sequence[str]) -> dict[str, list[str]]:
    """Those that are asked for as `data.text`; or else, as `text`, the only nested one of that name."""

    def leaves(parts: dict[str, Any], above: list[str]) -> Iterator[list[str]]:
        for key, part in parts.items():
            yield from leaves(part, [*above, key]) if isinstance(part, dict) else [[*above, key]] * bool(above)

    paths, own = {".".join(path): path for path in leaves(keys, [])}, set(map(str.casefold, keys))
    if found := {name: paths[name] for name in named if name in paths and name.casefold() not in own}:
        return found
    texts = [path for path in paths.values() if path[-1].casefold() == "text"]
    return {"text": texts[0]} if len(texts) == 1 and not own & {"text", "features"} else {}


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
