"""Tables into an Excel workbook, in which text stays text."""

import json
import math
import re
from collections.abc import Iterable
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from sslspark.errors import InputError

MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = (1 << 20) - 1, 1 << 14, 32_767
LARGEST_EXACT = 10**15
# What XML cannot hold, or would change; and text that looks like the escape for it.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def refuse_beyond_workbook(n_rows: int, n_columns: int) -> None:
    if n_rows > MOST_ROWS or n_columns > MOST_COLUMNS:
        raise InputError(f"a workbook holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns; write CSV or Parquet")


def write_workbook(tables: Iterable[pa.Table], path: Path) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any, name: str) -> Any:
        if not isinstance(value := _plain(value), str):
            return value
        if len(value := UNSAFE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)) > LONGEST_TEXT:
            raise InputError(f"column {name!r} has over {LONGEST_TEXT:,} characters in a cell; write CSV or Parquet")
        text = WriteOnlyCell(sheet, value)
        text.data_type, text.number_format = "s", "@"  # or =1+1 would be a formula
        return text

    book, n_rows = Workbook(write_only=True), 0
    sheet = book.create_sheet("rows")
    sheet.freeze_panes = "A2"
    try:
        for index, table in enumerate(tables):
            refuse_beyond_workbook(n_rows := n_rows + len(table), table.num_columns)
            names, rows = table.column_names, zip(*(column.to_pylist() for column in table.columns), strict=True)
            for row in (names, *rows) if index == 0 else rows:
                sheet.append(list(map(cell, row, names)))
    finally:
        book.save(path)  # which also removes the sheet's own temporary file


def _plain(value: Any) -> Any:
    """As text, whatever a cell would round or cannot hold."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int):
        return value if abs(value) < LARGEST_EXACT else str(value)
    if isinstance(value, date) and value.year >= 1900 and not (isinstance(value, datetime) and value.tzinfo):
        return value
    return None if value is None else str(value)
