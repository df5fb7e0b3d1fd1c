"""The one table in an Excel workbook, read as the CSV file that Excel would save."""

import csv
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.utils.escape import unescape

from sslspark.errors import InputError
from sslspark.io.formats import delimited
from sslspark.io.formats.pieces import Loaded, Piece, Reading, reading
from sslspark.io.memory import refuse_beyond_memory
from sslspark.log import logger

MOST_UNPACKED_BYTES = 256 << 20
MOST_CELLS = 10_000_000
MOST_ROWS = 1 << 20
MOST_NOTE_ROWS = 25
NUMBER = r"-?\d+(\.\d+)?$"
USUAL_COLUMNS = {"id", "label", "text", "features", "src"}
CLASS_LISTS = {"label", "labels", "class", "classes", "category", "categories"}  # as for a drop-down list
NOTES = re.compile(
    r"about|contents|cover( ?(page|sheet))?|(data )?dictionary|guide(lines)?|help|info|instructions|legend|notes?"
    r"|read ?me",
    re.IGNORECASE,
)


def open_pieces(path: Path, said: Reading) -> list[Piece]:
    with reading(path, "an Excel workbook", Exception):  # openpyxl lets each parser's own errors through
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MOST_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to over {MOST_UNPACKED_BYTES >> 20} MB; save it as CSV")
        refuse_beyond_memory(8 * unpacked, f"unpacking {path}")
        rows = _only_table(path, said.sheet)
    used = sorted({column for row in rows for column in row})
    if len(rows) * len(used) > MOST_CELLS:
        raise _too_large(path)
    with tempfile.TemporaryDirectory() as folder:
        with (copy := Path(folder, f"{path.name}.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([row.get(column) for column in used] for row in rows)
        return [
            Loaded(piece.schema, list(piece.batches()))
            for piece in delimited.open_pieces(copy, replace(said, encoding=None))
        ]


class Sheet(NamedTuple):
    name: str
    is_visible: bool
    rows: list[dict[int, str]]  # the filled cells, by column

    @property
    def width(self) -> int:
        return max(map(len, self.rows))

    @property
    def header(self) -> set[str]:
        row = next((row for row in self.rows if len(row) > 1), self.rows[0])
        return {cell.strip().casefold() for cell in row.values()}

    def is_table(self, names: set[str]) -> bool:
        """Whether it has one of these columns, a column of numbers, or more cells than a cover or a note."""
        if len(self.rows) < 2 or (self.width == 1 and self.header <= CLASS_LISTS):
            return False
        n_shared, is_long = len(self.header & names), len(self.rows) > MOST_NOTE_ROWS
        if NOTES.fullmatch(self.name.strip()):  # its first note may be on a column, and start with that name
            return n_shared >= (1 if is_long else min(2, self.width))
        return n_shared > 0 or is_long or sum(len(row) > 2 for row in self.rows) > 2 or self._has_number_column()

    def _has_number_column(self) -> bool:
        header, *body = [row for row in self.rows if len(row) > 1] or [{}]
        return len(body) > 1 and any(all(re.match(NUMBER, row.get(column, "")) for row in body) for column in header)


def _only_table(path: Path, wanted: str | None) -> list[dict[int, str]]:
    """The rows of the one visible sheet that is more than a cover, notes or a list of the classes."""
    sheets = _filled_sheets(path, wanted)
    if wanted is not None:
        for sheet in (sheet for sheet in sheets if _is_named(sheet.name, wanted)):
            return sheet.rows
        raise InputError(
            f"{path} has no filled `sheet` {wanted!r}; it has {', '.join(repr(one.name) for one in sheets)}"
        )
    if not (visible := [sheet for sheet in sheets if sheet.is_visible]):
        return []
    main = max(
        visible,
        key=lambda sheet: (
            sheet.is_table(USUAL_COLUMNS),
            not NOTES.fullmatch(sheet.name.strip()),
            sheet.width > 1,
            sum(map(len, sheet.rows)),
        ),
    )
    tables = [sheet.name for sheet in visible if sheet is main or sheet.is_table(USUAL_COLUMNS | main.header)]
    if len(tables) > 1:
        raise InputError(
            f"{path} has data on the sheets {', '.join(map(repr, tables))}; "
            "choose one with `sheet`, hide the others, or save those to be read as CSV files in one folder"
        )
    if others := [repr(sheet.name) for sheet in sheets if sheet is not main and sheet.width > 1]:
        logger.warning(f"{path.name}: the sheet {main.name!r} is read, and not {', '.join(others)}")
    return main.rows


def _is_named(name: str, wanted: str) -> bool:
    return name.strip().casefold() == wanted.strip().casefold()


def _filled_sheets(path: Path, wanted: str | None) -> list[Sheet]:
    # The warnings are about styles and drop-down lists, which are not read.
    with (
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        sheets = []
        for sheet in book.worksheets:
            is_visible = sheet.sheet_state == "visible" if wanted is None else _is_named(sheet.title, wanted)
            if rows := list(islice(_filled_rows(sheet, path), None if is_visible else MOST_NOTE_ROWS)):
                sheets.append(Sheet(sheet.title, is_visible, rows))
    return sheets


def _filled_rows(sheet: Any, path: Path) -> Iterator[dict[int, str]]:
    sheet.reset_dimensions()  # some programs record them wrongly
    cells = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        if (cells := cells + len(row)) > MOST_CELLS or number >= MOST_ROWS:
            raise _too_large(path)
        if filled := {column: _text(value) for column, value in enumerate(row) if value not in (None, "")}:
            yield filled


def _text(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, str):
        return unescape(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} spans over {MOST_CELLS:,} cells or {MOST_ROWS:,} rows; save it as CSV")
