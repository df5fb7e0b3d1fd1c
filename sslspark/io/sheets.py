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

from sslspark.data.blocks import is_text, plain
from sslspark.data.columns import listed_columns
from sslspark.errors import InputError
from sslspark.io.files import check_output
from sslspark.io.formats import SEPARATORS, suffix_of
from sslspark.io.formats.guards import ALL, FORMULAS, GUARD, TAKEN_OFF, are_formulas, marked
from sslspark.io.publishing import publish, staged
from sslspark.io.results import refuse_existing
from sslspark.io.storage import is_url

MOST_SHOWN_BY_DEFAULT = 20
# Longer whole numbers are shown, and then saved, as 1.23457E+11.
SHORT_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,10}")
FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
NUMBER_OR_DATE = re.compile(rf"(?=.*\d)(?:[\d\W]|{MONTH}|[ap]m|(?<=\d)[et](?=[-+\d]))++|true|false", re.IGNORECASE)


def check_sheet(name: str | Path, overwrite: bool) -> None:
    """Refuse, before any long work, a name that `write_sheet` would refuse."""
    check_file(name, (*SEPARATORS, ".parquet"), overwrite)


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


def write_sheet(table: pa.Table, name: str | Path, overwrite: bool) -> None:
    """One file on the driver, whatever the engine. Nulls are empty cells, and Parquet needs no guards."""
    check_sheet(name, overwrite)
    if separator := SEPARATORS.get(suffix_of(name)):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, table.column_names))
        writer.writerows(zip(*(map(_cell, column.to_pylist()) for column in table.columns), strict=True))
        content = text.getvalue().encode("utf-8-sig")  # without the mark, Excel assumes a legacy encoding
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
