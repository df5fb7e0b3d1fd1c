"""Where a job's tables live: a path that every worker can open, a URL that Spark can, or a catalog."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from sslspark.engine import Blocks, Engine
from sslspark.errors import InputError
from sslspark.io import files
from sslspark.io.formats import TEXT_READERS, Piece, Reading, find_pieces, reader_at
from sslspark.io.formats.lake_tables import is_delta_output

TABLE = "table:"


class Location(Protocol):
    def read(self, label_col: str | None = None) -> Blocks[pa.Table]:
        """More labels in that column leave the rows in the same order."""

    def read_small(self) -> pa.Table: ...

    def holds_text(self) -> bool:
        """Whether every value is read as text."""

    def check_output(self, overwrite: bool, embedding: bool = False) -> None:
        """`embedding` tells that the new result is one of `embed`, as the earlier one may then be."""

    def write(self, tables: Blocks[pa.Table], overwrite: bool, embedding: bool = False) -> None: ...


def is_name(table: Any) -> bool:
    """Of a file, a folder, a URL or a catalog table, as against a table itself."""
    return isinstance(table, str | os.PathLike) and table != ""


def is_url(name: str) -> bool:
    """Whether only Spark can reach it. A catalog table counts."""
    return "://" in name or name.startswith(("dbfs:", "file:/", TABLE))


def locate(engine: Engine, name: str, pieces: Sequence[Piece] = (), said: Reading = Reading()) -> Location:  # noqa: B008
    """`pieces` are a path's, if they have been found already."""
    if not is_url(name):
        return SharedPath(engine, Path(name), pieces, said)
    if not engine.distributed:
        kind = "catalog table" if name.startswith(TABLE) else "URL"
        raise InputError(f"{name} is a {kind}, which needs `engine='spark'`")
    from sslspark.io.remote.catalog import CatalogTable
    from sslspark.io.remote.urls import SparkUrl

    return CatalogTable(engine, name.removeprefix(TABLE)) if name.startswith(TABLE) else SparkUrl(engine, name, said)


class SharedPath:
    def __init__(self, engine: Engine, path: Path, pieces: Sequence[Piece], said: Reading) -> None:
        self.engine, self.path, self.pieces, self.said = engine, path, pieces, said

    def read(self, label_col: str | None = None) -> Blocks[pa.Table]:
        return files.read_tables(self.engine, self.path, self.pieces or find_pieces(self.path, self.said))

    def read_small(self) -> pa.Table:
        return files.read_table(self.path, self.said)

    def holds_text(self) -> bool:
        return reader_at(self.path) in TEXT_READERS

    def check_output(self, overwrite: bool, embedding: bool = False) -> None:
        if self.engine.distributed and is_delta_output(self.path):
            raise InputError(f"on Spark, a Delta table such as {self.path} is written through a catalog, as table:NAME")
        files.check_output(self.path, overwrite, embedding)

    def write(self, tables: Blocks[pa.Table], overwrite: bool, embedding: bool = False) -> None:
        files.write_tables(tables, self.path, overwrite, embedding)
