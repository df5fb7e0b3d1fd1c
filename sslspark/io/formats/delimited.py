"""CSV and TSV. Every value is read as text, so that an id of 007 or a label of NA comes out as it went in."""

import glob
import re
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.io.formats.decoding import TextFile
from sslspark.io.formats.first_row import names_for
from sslspark.io.formats.pieces import (
    BATCH_ROWS,
    MOST_LINE_BYTES,
    Piece,
    Reading,
    compression_of,
    open_duckdb,
    reading,
    sample_text,
    suffix_of,
)
from sslspark.log import logger

EXPECTED = "a table of text"
READ_ERRORS = (duckdb.Error, OSError, pa.ArrowException)
MOST_TITLE_LINES, ROWS_JUDGED = 20, 20
READ_OPTIONS = {"comment": "", "hive_partitioning": False}
LIMITS = {"max_line_size": MOST_LINE_BYTES, "buffer_size": 2 * MOST_LINE_BYTES}
OPENING = r"(?m)(?:^|(?<=[,;\t]))"


def open_pieces(path: Path, said: Reading) -> list[Piece]:
    source = TextFile(path, said.encoding)
    with reading(path, EXPECTED, duckdb.Error), open_duckdb() as connection:
        if not (head := source.head()).strip():
            return []
        file = DelimitedFile(source, _quote_of(head))
        # Many TSV files have no quoting, and read as if they had, two stray quotes would swallow the rows between.
        if suffix_of(path) != ".csv" and _holds_quotes(source):
            file = max(file, replace(file, quote=""), key=lambda file: file.cells_as_tsv(connection, head))
        file = file.sniffed(connection, head)
        with _copy_of(head) as copy:
            rows = file.rows(connection, copy, header=False, ignore_errors=True).limit(ROWS_JUDGED).fetchall()
    if names := names_for(rows, said, path.name):
        file = replace(file, has_header=False, schema=pa.schema((name, pa.string()) for name in names))
    elif file.skip:
        logger.warning(f"{path.name}: the header is taken to be line {file.skip + 1}, and what is above it a title")
    return [file]


@dataclass(frozen=True)
class DelimitedFile(Piece):
    source: TextFile
    quote: str = '"'
    separator: str = ","
    skip: int = 0
    has_header: bool = True
    schema: pa.Schema = None

    def sniffed(self, connection: Any, head: str, **options: Any) -> "DelimitedFile":
        """With the separator, title lines and names that DuckDB finds."""
        found = first = self._sniff(connection, head, **options)
        # A spreadsheet pads a title with separators, and DuckDB then has to make up every other name.
        with suppress(duckdb.Error):
            while _made_up(found.schema.names[1:]) and found.skip < MOST_TITLE_LINES:
                found = self._sniff(connection, head, skip=found.skip + 1, delim=first.separator)
        return first if _made_up(found.schema.names[-1:]) else found

    def cells_as_tsv(self, connection: Any, head: str) -> int:
        """Beyond the first column; 0 if it is no regular table."""
        with suppress(InputError, *READ_ERRORS):
            file = self.sniffed(connection, head, delim="\t")
            return sum(batch.num_rows for batch in file._batches(self.source.encoding())) * (len(file.schema) - 1)
        return 0

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        with reading(self.source.path, EXPECTED, duckdb.Error):
            # This also refuses a last line that is longer than DuckDB's buffer, which it would drop without a word.
            yield from self._batches(self.source.whole())

    def estimated_rows(self) -> float:
        # Counting lines would be far out where cells hold line breaks.
        for batch in self.first_batch():
            written = batch.nbytes - 3 * batch.num_rows * batch.num_columns  # a separator in place of an offset
            return sample_text(self.source.path)[1] * batch.num_rows / written
        return 0

    def first_batch(self) -> list[pa.RecordBatch]:
        with (
            reading(self.source.path, EXPECTED, duckdb.Error),
            _copy_of(self.source.head()) as copy,
            open_duckdb() as connection,
            closing(self._typed(self.rows(connection, copy, ignore_errors=True))) as batches,
        ):
            return list(islice(batches, 1))

    def rows(self, connection: Any, path: Path, **options: Any) -> Any:
        rows = connection.read_csv(
            glob.escape(str(path)),
            sep=self.separator,
            quotechar=self.quote,
            escapechar=self.quote,
            skiprows=self.skip,
            auto_detect=False,
            columns={f"c{index}": "varchar" for index in range(len(self.schema))},
            **{"header": self.has_header, "compression": compression_of(path), **READ_OPTIONS, **LIMITS, **options},
        )
        # Spreadsheets save an empty row as separators alone.
        return rows.filter(f"coalesce({', '.join(rows.columns)}) is not null")

    def _typed(self, rows: Any) -> Generator[pa.RecordBatch, None, None]:
        for batch in rows.to_arrow_reader(BATCH_ROWS):
            yield pa.RecordBatch.from_arrays(batch.columns, schema=self.schema)

    def _batches(self, encoding: str) -> Iterator[pa.RecordBatch]:
        """DuckDB's lenient mode lets an open quote swallow rows, and its strict one stops at harmless slips too."""
        done = 0
        with suppress(*READ_ERRORS), self.source.for_duckdb(encoding) as path, open_duckdb() as connection:
            for batch in self._typed(self.rows(connection, path)):
                yield batch
                done += batch.num_rows
            return
        with self.source.opened(encoding) as lines, _copy_of(lines) as copy, open_duckdb() as connection:
            yield from self._typed(self.rows(connection, copy).limit(2**62, done))

    def _sniff(self, connection: Any, head: str, **options: Any) -> "DelimitedFile":
        def sniff(n_lines: int | None = None, **leniency: bool) -> DelimitedFile:
            values = {"all_varchar": True, "header": True, "quote": self.quote, "escape": self.quote}
            values |= {**READ_OPTIONS, **LIMITS, **options, **leniency}
            named = ", ".join(f"{name}=${name}" for name in values)
            query = f"select Delimiter, SkipRows, Columns from sniff_csv($path, {named})"
            with _copy_of(_lines(head)[:n_lines]) as copy:
                [(separator, skip, columns)] = connection.execute(
                    query, {"path": glob.escape(str(copy)), **values}
                ).fetchall()
            schema = pa.schema((column["name"], pa.string()) for column in columns)
            return replace(self, separator=separator, skip=skip, schema=schema)

        strict = None
        with suppress(duckdb.InvalidInputException):
            strict = sniff()
            if len(strict.schema) > 1 and strict.skip <= MOST_TITLE_LINES:
                return strict
        # One faulty line makes a table pass for a single column, or for a long title. Reading it names the line.
        for n_lines in (None, options.get("skip", 0) + 1):  # an open quote spoils all but the header
            if len((lenient := sniff(n_lines, ignore_errors=True)).schema) > 1:
                return lenient
        return strict or lenient


@contextmanager
def _copy_of(lines: str | Iterable[str]) -> Iterator[Path]:
    """With one kind of line end, and no line of mere spaces, since either confuses DuckDB."""
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "copy")).open("w", encoding="utf-8", newline="") as file:
            for line in _lines(lines) if isinstance(lines, str) else lines:
                file.write(line.rstrip("\r\n") + "\n" if line.strip(" \r\n") else "\n")
        yield path


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n|\r|\n", text)


def _quote_of(head: str) -> str:
    """An apostrophe quotes if each that opens a cell closes it too, and the header or some cell needs it."""
    cells = re.findall(OPENING + r"'((?:[^']|'')*+)'(?=[,;\t\r]|$)", head)
    rest = re.sub(OPENING + r"'(?:[^']|'')*+'(?=[,;\t\r]|$)", "", head)
    is_needed = head.startswith("'") or any(re.search(r"[,;\t\n']", cell) for cell in cells)
    return "'" if cells and is_needed and not re.search(OPENING + "['\"]", rest) else '"'


def _holds_quotes(source: TextFile) -> bool:
    with source.opened(source.encoding()) as text:
        return any('"' in chunk for chunk in iter(lambda: text.read(MOST_LINE_BYTES), ""))


def _made_up(names: list[str]) -> bool:
    return bool(names) and all(re.fullmatch(r"column\d+", name) for name in names)
