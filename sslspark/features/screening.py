"""Leaving out the feature columns that `faults` finds fault with."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import TableBlock, is_text, plain
from sslspark.data.columns import Columns, Remaining, listed_columns
from sslspark.data.notations import read_spelt
from sslspark.data.spelt_numbers import MARKS
from sslspark.data.values import is_numeric, parse_numbers, tidy
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.features.faults import ScreenedRows, fault_of, screened_rows
from sslspark.features.featurizers import Featurizer, parts_of
from sslspark.features.tabular import CATEGORY_LENGTH
from sslspark.log import RunLog

UNVARYING = "it is constant, or never repeats a category"


def screened(
    blocks: Blocks[TableBlock], labels: Blocks[np.ndarray], columns: Columns, n_rows: int, n_labelled: int, log: RunLog
) -> tuple[Columns, dict[str, str]]:
    """The columns without those that would mislead, and why each of these was left out."""
    kept = listed_columns(columns.features, columns.keep_cols or [], "`keep_cols`")
    names = [name for name in columns.features if name not in kept]
    if not names or columns.features in ([columns.features_col], list(columns.text_col or [])[:1]):
        return columns, {}
    parts = blocks.map(_sample, labels, names=names, n_rows=n_rows, n_labelled=n_labelled).collect()
    numbers, y, tables = zip(*parts, strict=True)
    sample = ScreenedRows(np.concatenate(numbers), np.concatenate(y), columns.label_col or "label")
    table = pa.concat_tables(tables)
    named, faults = not isinstance(columns.feature_cols, Remaining), {}
    for name in table.column_names:
        values, is_number = _values(plain(table[name]))
        if fault := fault_of(name, values, sample, is_number, named):
            faults[name] = fault
    for group in (columns.views or {"": columns.features}).values():
        if faults.keys() >= set(group):
            reasons = "; ".join(f"{name!r} is left out, as {faults[name]}" for name in group)
            raise InputError(f"no feature column remains: {reasons}. Name others, or insist with `keep_cols`")
    for name, fault in faults.items():
        log.warn(f"column {name!r} is left out, as {fault}; to use it, name it in `keep_cols`")
    return _without(columns, faults), faults


def account(columns: Columns, featurizer: Featurizer, faults: dict[str, str]) -> dict[str, object]:
    """Which columns the features come from, and why the others play no part."""
    read = {getattr(one, "name", "") for part in parts_of(featurizer) for one in getattr(part, "columns", [part])}
    unread = {name for name in columns.features if name not in (columns.text_col or [])} - read
    used = [name for name in columns.features if name not in unread]
    return {"used": used, "left_out": faults | {name: UNVARYING for name in columns.features if name in unread}}


def _without(columns: Columns, names: dict[str, str]) -> Columns:
    def rest(listed: list[str] | None) -> list[str] | None:
        return listed and type(listed)(name for name in listed if name not in names)

    views = columns.views and {view: rest(listed) for view, listed in columns.views.items()}
    return replace(columns, feature_cols=rest(columns.feature_cols), text_col=rest(columns.text_col), views=views)  # type: ignore[arg-type]


def _sample(
    block: TableBlock, y: np.ndarray, names: list[str], n_rows: int, n_labelled: int
) -> tuple[np.ndarray, np.ndarray, pa.Table]:
    rows, columns = screened_rows(block.numbers, y, n_rows, n_labelled), {}
    for name in names:
        kind = block.table[name].type
        if not (pa.types.is_nested(kind) or "binary" in str(kind)):
            column = plain(block.table[name].take(rows))
            # Dates, and numbers that were declared as categories, are compared as text.
            if not is_numeric(kind):
                column = pc.utf8_slice_codeunits(column.cast(pa.large_string()), 0, CATEGORY_LENGTH)
            columns[name] = column
    return block.numbers[rows], y[rows], pa.table(columns)


def _values(column: pa.Array) -> tuple[np.ndarray, bool]:
    """A column's numbers, or else codes of its categories; and whether they are numbers."""
    if is_text(column.type):
        try:
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:
            return _text_values(column)
    # A float would merge long ids.
    is_exact = pa.types.is_integer(column.type) and column.null_count == 0
    return column.to_numpy() if is_exact else parse_numbers(column).astype(np.float64), True


def _text_values(column: pa.Array) -> tuple[np.ndarray, bool]:
    values = parse_numbers(column)
    if np.count_nonzero(np.isnan(values)) == column.null_count:
        return values, True
    for mark in MARKS:
        values, gaps = read_spelt(column, mark)
        if (np.isnan(values) == gaps).all():
            return values, True
    return np.where(gaps, np.nan, parse_numbers(tidy(column).dictionary_encode().indices)), False
