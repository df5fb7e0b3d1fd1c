"""CSV and TSV. Every value is read as text, so that an id of 007 or a label of NA comes out as it went in."""

import csv
import glob
import io
import re
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.io.formats.pieces import (
    BATCH_ROWS,
    MOST_LINE_BYTES,
    Piece,
    compression_of,
    long_line,
    open_bytes,
    open_duckdb,
    reading,
    sample_text,
    suffix_of,
)
from sslspark.log import logger

EXPECTED = "UTF-8 text with a header"
ERRORS = (duckdb.Error, UnicodeError)
READ_ERRORS = (duckdb.Error, OSError, pa.ArrowException)
MOST_TITLE_LINES = 20
READ_OPTIONS = {"header": True, "comment": "", "hive_partitioning": False}
LIMITS = {"max_line_size": MOST_LINE_BYTES, "buffer_size": 2 * MOST_LINE_BYTES}
# DuckDB's complaints about two kinds of line end, and about a line of spaces.
HARMLESS = re.compile(r"invalid state|Original Line:\s*Expected Number")


def open_pieces(path: Path) -> list[Piece]:
    with reading(path, EXPECTED, *ERRORS), open_duckdb() as connection:
        head = sample_text(path)[0]
        if not head.strip():
            return []
        _holds_quotes(path, n_chunks=2)  # DuckDB would unpack far more of an endless line
        file = DelimitedFile(path)
        # Many TSV files have no quoting, and read as if they had, two stray quotes would swallow the rows between.
        if suffix_of(path) == ".tsv" and _holds_quotes(path):
            file = max(file, replace(file, quote=""), key=lambda file: file.cells_as_tsv(connection, head))
        file = file.sniffed(connection, head)
    if file.skip:
        logger.warning(f"{path.name}: the header is taken to be line {file.skip + 1}, and what is above it a title")
    return [file]


@dataclass(frozen=True)
class DelimitedFile(Piece):
    path: Path
    quote: str = '"'
    separator: str = ","
    skip: int = 0
    schema: pa.Schema = None

    def sniffed(self, connection: Any, head: bytes, **options: Any) -> "DelimitedFile":
        """With the separator, title lines and names that DuckDB finds."""
        found = first = self._sniff(connection, head, **options)
        # A spreadsheet pads a title with separators, and DuckDB then has to make up every other name.
        with suppress(duckdb.Error):
            while _made_up(found.schema.names[1:]) and found.skip < MOST_TITLE_LINES:
                found = self._sniff(connection, head, skip=found.skip + 1, delim=first.separator)
        return first if _made_up(found.schema.names[-1:]) else found

    def cells_as_tsv(self, connection: Any, head: bytes) -> int:
        """Beyond the first column; 0 if it is no regular table."""
        with suppress(InputError, *READ_ERRORS):
            file = self.sniffed(connection, head, delim="\t")
            return sum(batch.num_rows for batch in file._batches()) * (len(file.schema) - 1)
        return 0

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        with reading(self.path, EXPECTED, *ERRORS):
            _holds_quotes(self.path)  # DuckDB would drop, without a word, a last line that is longer than its buffer
            yield from self._batches()

    def estimated_rows(self) -> float:
        # Counting lines would be far out where cells hold line breaks.
        for batch in self.first_batch():
            written = batch.nbytes - 3 * batch.num_rows * batch.num_columns  # a separator in place of an offset
            return sample_text(self.path)[1] * batch.num_rows / written
        return 0

    def first_batch(self) -> list[pa.RecordBatch]:
        with reading(self.path, EXPECTED, *ERRORS), closing(self._batches()) as batches:
            return list(islice(batches, 1))

    def _batches(self) -> Generator[pa.RecordBatch, None, None]:
        done = 0
        # DuckDB's lenient mode lets an open quote swallow rows, and its strict one stops at harmless slips too.
        try:
            with open_duckdb() as connection:
                rows = connection.read_csv(
                    glob.escape(str(self.path)),
                    sep=self.separator,
                    quotechar=self.quote,
                    escapechar=self.quote,
                    skiprows=self.skip,
                    auto_detect=False,
                    columns={f"c{index}": "varchar" for index in range(len(self.schema))},
                    **{"compression": compression_of(self.path), **READ_OPTIONS, **LIMITS},
                )
                # Spreadsheets save an empty row as separators alone.
                for batch in rows.filter(f"coalesce({', '.join(rows.columns)}) is not null").to_arrow_reader(
                    BATCH_ROWS
                ):
                    yield pa.RecordBatch.from_arrays(batch.columns, schema=self.schema)
                    done += batch.num_rows
        except READ_ERRORS as error:
            if not HARMLESS.search(str(error)):
                raise
            rest = islice(self._rows_in_python(), done, None)
            while some := list(islice(rest, BATCH_ROWS)):
                columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*some, strict=True)]
                yield pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _rows_in_python(self) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_BYTES))
        quoting: Any = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        with io.TextIOWrapper(open_bytes(self.path), "utf-8-sig", newline="") as text:
            lines = iter(lambda: text.readline(MOST_LINE_BYTES), "")
            rows, width = csv.reader(lines, delimiter=self.separator, quoting=quoting, strict=True), len(self.schema)
            try:
                for row in islice(filter(None, islice(rows, self.skip, None)), 1, None):
                    if len(row) >= width and not any(row[width:]):
                        yield from [row[:width]] * any(row)
                    elif "".join(row).strip():
                        raise csv.Error(f"it has {len(row)} fields, and the header has {width}")
            except csv.Error as error:
                raise InputError(f"cannot read {self.path} at line {rows.line_num}: {error}") from error

    def _sniff(self, connection: Any, head: bytes, **options: Any) -> "DelimitedFile":
        def sniff(path: Path, **leniency: bool) -> DelimitedFile:
            values = {"all_varchar": True, "quote": self.quote, "escape": self.quote}
            values |= {"compression": compression_of(path), **READ_OPTIONS, **LIMITS, **options, **leniency}
            named = ", ".join(f"{name}=${name}" for name in values)
            query = f"select Delimiter, SkipRows, Columns from sniff_csv($path, {named})"
            separator, skip, columns = connection.execute(query, {"path": glob.escape(str(path)), **values}).fetchone()
            schema = pa.schema((column["name"], pa.string()) for column in columns)
            return replace(self, separator=separator, skip=skip, schema=schema)

        strict = None
        with tempfile.TemporaryDirectory() as folder:

            def copy(n_lines: int | None = None) -> Path:
                lines = (line if line.strip(b" ") else b"" for line in head.splitlines()[:n_lines])
                (path := Path(folder, f"{n_lines}.csv")).write_bytes(b"\n".join([*lines, b""]))
                return path

            # Mixed line ends, or a line of spaces, confuse DuckDB; a copy of the first lines has neither.
            for source in (lambda: self.path, copy):
                with suppress(duckdb.InvalidInputException):
                    strict = sniff(source())
                    if len(strict.schema) > 1 and strict.skip <= MOST_TITLE_LINES:
                        return strict
            # One faulty line makes a table pass for a single column, or for a long title. Reading it names the line.
            for n_lines in (None, options.get("skip", 0) + 1):  # an open quote spoils all but the header
                if len((lenient := sniff(copy(n_lines), ignore_errors=True)).schema) > 1:
                    return lenient
        return strict or lenient


def _holds_quotes(path: Path, n_chunks: int | None = None) -> bool:
    """Looks through the bytes, and refuses a stretch of them that has no line end."""
    found = False
    with open_bytes(path) as file:
        for chunk in islice(iter(lambda: file.read(MOST_LINE_BYTES), b""), n_chunks):
            if len(chunk) == MOST_LINE_BYTES and b"\n" not in chunk and b"\r" not in chunk:
                raise long_line(path)
            found = found or b'"' in chunk
    return found


def _made_up(names: list[str]) -> bool:
    return bool(names) and all(re.fullmatch(r"column\d+", name) for name in names)
