"""What the readers of every format share."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from sslspark.errors import InputError

BATCH_ROWS = 2048
MOST_LINE_BYTES = 8 << 20
SAMPLE_BYTES = 1 << 20
CAUSE_LINES = 5  # the rest of a reader's message is its settings
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}


@dataclass(frozen=True)
class Reading:
    """What the user says about a file, where its content leaves room for doubt."""

    encoding: str | None = None
    sheet: str | None = None
    header: Sequence[str] | None = None  # names for a file that has none; empty if it surely has its own
    usual: Sequence[str] = ()  # names for such a file, if it has as many columns or one fewer
    named: Sequence[str] = ()  # columns that the user or a model asks for


class Piece(ABC):
    """A part of the input that one task reads."""

    schema: pa.Schema

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]: ...

    def known_size(self) -> tuple[int, int] | None:
        """Its rows, and roughly their bytes in memory, if the file records them."""
        return None

    def narrowed(self, names: Sequence[str | None]) -> "Piece":
        """With these columns at least, in any letter case, if a format can skip the others."""
        return self

    def size(self) -> tuple[int, int]:
        if known := self.known_size():
            return known
        sizes = [(batch.num_rows, batch.nbytes) for batch in self.batches()]
        return sum(rows for rows, _ in sizes), sum(size for _, size in sizes)

    def first_batch(self) -> list[pa.RecordBatch]:
        return list(islice(self.batches(), 1))

    def estimated_rows(self) -> float:
        """Without reading much of it."""
        return self.size()[0]


@dataclass(frozen=True)
class Loaded(Piece):
    schema: pa.Schema
    held: Sequence[pa.RecordBatch]

    def batches(self) -> Iterator[pa.RecordBatch]:
        return iter(self.held)


@dataclass(frozen=True)
class Conformed(Piece):
    """A piece with all the columns of its folder."""

    piece: Piece
    schema: pa.Schema
    constants: dict[str, str | None]  # from folders named column=value

    def known_size(self) -> tuple[int, int] | None:
        return self.piece.known_size()

    def estimated_rows(self) -> float:
        return self.piece.estimated_rows()

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self.piece.batches():
            stored = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns = [
                stored[field.name] if field.name in stored else self._filler(field, batch.num_rows)
                for field in self.schema
            ]
            try:
                yield pa.RecordBatch.from_arrays(columns, schema=self.schema)
            except pa.ArrowException as error:
                raise InputError(f"the input's files give one column different types: {error}") from error

    def _filler(self, field: pa.Field, n_rows: int) -> pa.Array:
        value = self.constants.get(field.name)
        return pa.nulls(n_rows, field.type) if value is None else pa.repeat(pa.scalar(value).cast(field.type), n_rows)


def suffix_of(path: str | Path) -> str:
    """Of the format, whatever it is packed in."""
    name = Path(str(path).lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSIONS else name.suffix


def compression_of(path: str | Path) -> str:
    return COMPRESSIONS.get(Path(str(path).lower()).suffix, "none")


def open_bytes(path: Path) -> Any:
    """Unpacked. Its `stored` is the file itself."""
    stored, kind = path.open("rb"), compression_of(path)
    if kind == "none":
        return stored
    unpackers: dict[str, Any] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
    return _Unpacked(unpackers.get(kind, partial(pa.CompressedInputStream, compression=kind))(stored), stored)


class _Unpacked(io.BufferedReader):
    def __init__(self, stream: Any, stored: Any) -> None:
        super().__init__(stream)
        self.stored = stored

    def close(self) -> None:
        super().close()
        self.stored.close()


def sample_text(path: Path) -> tuple[bytes, float]:
    """The start of a text file, and an estimate of its whole length once it is unpacked."""
    with open_bytes(path) as file:
        head = file.read(SAMPLE_BYTES)
        if len(head) < SAMPLE_BYTES:
            return head, len(head)
        return head, path.stat().st_size * len(head) / max(getattr(file, "stored", file).tell(), 1)


def open_duckdb() -> Any:
    """DuckDB, kept off the network and the disk, and to this process's share of the cores."""
    import duckdb

    settings: dict[str, Any] = {"threads": pa.cpu_count(), "autoinstall_known_extensions": False, "temp_directory": ""}
    if not duckdb.__version__.startswith("1."):
        settings["async_threads"] = 0  # they would reserve over 500 MB of addresses, which counts under ulimit
    return duckdb.connect(config=settings)


@contextmanager
def reading(path: str | Path, expected: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, EOFError, zlib.error, lzma.LZMAError, *errors) as error:
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryException":  # which is DuckDB's
            raise InputError(f"reading {path} takes more memory than is available") from error
        cause = " ".join(line.strip() for line in str(error).splitlines()[:CAUSE_LINES] if line[:1] not in "* ")
        # DuckDB quotes the line before it gives the cause.
        cause = cause if len(cause) < 300 else f"{cause[:140]} ... {cause[-150:]}"
        name = str(path).removeprefix(f"{Path.cwd()}{os.sep}")
        raise InputError(f"cannot read {name} as {expected}: {cause}") from error


def long_line(path: str | Path) -> InputError:
    return InputError(
        f"{path} has a row of over {MOST_LINE_BYTES >> 20} MB, the limit for a text file, or an open quote"
    )
