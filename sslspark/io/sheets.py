"""Small tables for a person to fill in, which a spreadsheet neither runs nor rewrites.

A spreadsheet runs =1+1, drops the zeros of 007, rounds long ids and reads MARCH1 as a date. Such a cell is
written after an apostrophe, which the readers take off a formula, and `restore` off the rest.
"""

import csv
import io
import re
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sslspark.arrays import spans
from sslspark.data.blocks import is_text, plain
from sslspark.data.columns import find_column, listed_columns
from sslspark.errors import InputError
from sslspark.io.files import check_output
from sslspark.io.formats import SEPARATORS, suffix_of
from sslspark.io.formats.guards import ALL, FORMULAS, GUARD, TAKEN_OFF, are_formulas, marked
from sslspark.io.publishing import publish, staged
from sslspark.io.results import refuse_existing
from sslspark.io.storage import is_url

MOST_SHOWN_BY_DEFAULT = 20
CLASS_LIST = "classes"
LONGEST_CELL = 32_000
# Longer whole numbers are shown, and then saved, as 1.23457E+11.
SHORT_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,10}")
FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
NUMBER_OR_DATE = re.compile(rf"(?=.*\d)(?:[\d\W]|{MONTH}|[ap]m|(?<=\d)[et](?=[-+\d]))++|true|false", re.IGNORECASE)


def check_sheet(name: str | Path, overwrite: bool) -> None:
    """Refuse, before any long work, a name that `write_sheet` would refuse."""
    check_file(name, (*SEPARATORS, ".xlsx", ".parquet"), overwrite)


def check_file(name: str | Path, suffixes: Sequence[str], overwrite: bool) -> None:
    """One file that the driver writes, under the overwrite rule of every output."""
    path = Path(name)
    if is_url(str(name)) or path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {name}: name a local {' or '.join(suffixes)} file")
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.exists():
        refuse_existing(str(path), overwrite)
    check_output(path.with_name(uuid.uuid4().hex), overwrite)  # that the folder takes new files


def columns_to_show(names: Sequence[str], asked: Sequence[str], taken: Collection[str]) -> list[str]:
    """The columns of `show_cols`, none of which may be one of the sheet's own, `taken` in lower case."""
    shown = listed_columns(names, asked, "`show_cols`")
    for name in shown:
        if name.strip().casefold() in taken:
            raise InputError(f"the sheet has its own column {name!r}; leave it out of `show_cols`")
    return shown


def is_legible(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(kind) and "binary" not in str(kind)


def with_class_list(table: pa.Table, classes: Sequence[Any] | None) -> pa.Table:
    """With a last column that lists the classes from the top, several to a cell if there are more than rows."""
    if not classes or len(table) == 0 or find_column(table.column_names, CLASS_LIST):
        return table
    names = list(dict.fromkeys(map(str, classes)))
    cells = [" | ".join(names[span]) for span in spans(len(names), -(-len(names) // len(table)))]
    return table.append_column(CLASS_LIST, pa.array([*cells, *[None] * (len(table) - len(cells))], pa.string()))


def write_sheet(table: pa.Table, name: str | Path, overwrite: bool, classes: Sequence[Any] = ()) -> None:
    """One file on the driver, whatever the engine. Nulls are empty cells. A workbook offers the `classes` as labels."""
    check_sheet(name, overwrite)
    if separator := SEPARATORS.get(suffix_of(name)):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, table.column_names))
        writer.writerows(zip(*(map(_cell, column.to_pylist()) for column in table.columns), strict=True))
        content = text.getvalue().encode("utf-8-sig")  # without the mark, Excel assumes a legacy encoding
    elif suffix_of(name) == ".xlsx":
        content = _workbook(table, list(dict.fromkeys(map(str, classes))))
    else:
        pq.write_table(table, binary := io.BytesIO())
        content = binary.getvalue()
    write_whole(content, Path(name))


def restore(table: pa.Table) -> pa.Table:
    """A sheet that was read back, without those of its guards that are still on it. Any other apostrophe stays."""
    if (taken_off := (table.schema.metadata or {}).get(TAKEN_OFF)) == ALL:
        return table

    def unguarded(cells: pa.Array) -> list[str | None]:
        done = are_formulas(cells).to_pylist() if taken_off == FORMULAS else [False] * len(cells)
        return [text if is_done else _unguarded(text) for text, is_done in zip(cells.to_pylist(), done, strict=True)]

    columns = [
        pa.array(unguarded(plain(column)), column.type) if is_text(column.type) else column for column in table.columns
    ]
    return marked(pa.table(columns, unguarded(pa.array(table.column_names, pa.string()))), ALL)


def write_whole(content: bytes, path: Path) -> None:
    """Nothing at `path` changes until all the content is on disk."""
    with staged(path) as result:
        result.write_bytes(content)
        publish(result, path)


def _workbook(table: pa.Table, classes: list[str]) -> bytes:
    """Every cell is text, which a spreadsheet neither runs nor rewrites, so only a leading apostrophe needs a guard."""
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    def fill(sheet: Any, number: int, values: list[Any]) -> str:
        texts = [
            None if value is None else ILLEGAL_CHARACTERS_RE.sub(" ", str(value))[:LONGEST_CELL] for value in values
        ]
        for row, text in enumerate(texts, 1):
            cell = sheet.cell(row, number, _cell(text) if text and text.startswith(GUARD) else text)
            cell.data_type, cell.number_format = "s" if text is not None else "n", "@"
        letter = get_column_letter(number)
        sheet.column_dimensions[letter].width = min(max(14, *(len(text or "") + 2 for text in texts)), 80)
        return f"{letter}2:{letter}{max(len(values), 2)}"

    book, offered = Workbook(), {"correct": '"yes,no"'}
    sheet = book.active
    sheet.title, sheet.freeze_panes = "rows", "A2"
    if classes:
        fill(book.create_sheet(CLASS_LIST), 1, [CLASS_LIST, *classes])
        offered["label"] = f"{CLASS_LIST}!$A$2:$A${len(classes) + 1}"
    for number, name in enumerate(table.column_names, 1):
        cells = fill(sheet, number, [name, *table[name].to_pylist()])
        if name in offered:
            # A warning, since a row may well be of a class that is not listed yet.
            choices = DataValidation(
                type="list",
                formula1=offered[name],
                allow_blank=True,
                showErrorMessage=True,
                errorStyle="warning",
                sqref=cells,
            )
            sheet.add_data_validation(choices)
    book.save(binary := io.BytesIO())
    return binary.getvalue()


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, bool | float):
        return value
    text = str(value)
    if _needs_guard(text):
        return GUARD + text
    return value if isinstance(value, int) else text


def _unguarded(text: str | None) -> str | None:
    return text[1:] if text and text.startswith(GUARD) and _needs_guard(text) else text


def _needs_guard(text: str) -> bool:
    # Looking past apostrophes makes the guard reversible: '007 is written as ''007.
    text = text.lstrip(GUARD)
    return not SHORT_INTEGER.fullmatch(text) and bool(FORMULA.match(text) or NUMBER_OR_DATE.fullmatch(text))
