"""Values that arrive as text, or in another type than their counterparts."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import all_true, is_text, plain
from sslspark.engine import Blocks
from sslspark.params import as_list

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
MAY_COMPOSE = r"[\pM\x{1100}-\x{11FF}]"  # marks, and the letters of Korean syllables
# Spellings that a number gives back unchanged: no leading or trailing zeros, and not too many digits.
EXACT_SPELLINGS = {
    pa.int64(): r"^(0|-?[1-9]\d{0,17})$",
    pa.float64(): r"^-?(0|[1-9]\d{0,14})(\.(0|\d{0,20}[1-9]))?(e[-+]\d\d)?$",
}


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def parse_numbers(values: pa.Array) -> np.ndarray:
    """Floats, with NaN for whatever is not a number."""
    if is_text(values.type):
        try:
            values = values.cast(pa.float64())
        except pa.ArrowInvalid:  # several times slower
            values = _matching(pc.utf8_trim_whitespace(values), NUMBER)
    narrow = values.type in (pa.float16(), pa.float32()) or (
        pa.types.is_integer(values.type) and values.type.bit_width <= 16
    )
    return values.cast(pa.float32() if narrow else pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def tidy(values: pa.Array) -> pa.Array:
    """Text without spaces around it, and with its accents composed; empty text and NaN become null."""
    if is_text(values.type):
        values = _composed(pc.utf8_trim_whitespace(values))
        return pc.if_else(pc.equal(values, ""), None, values)
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def convert(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Ids or labels in another column's type, so that "7" and 7.0 match 7. Null where there is no match."""
    if values.type == kind:
        return values
    text = values.cast(pa.large_string())
    if pa.types.is_integer(kind):
        if pa.types.is_floating(values.type):
            text = pc.if_else(
                pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53)), values, None
            )
            text = text.cast(pa.int64()).cast(pa.large_string())
        whole = _matching(pc.replace_substring_regex(text, r"^\+|\.0*$", ""), r"^-?\d{1,20}$").cast(pa.decimal128(20))
        limits = np.iinfo(kind.to_pandas_dtype())
        low, high = (pa.scalar(str(limit)).cast(whole.type) for limit in (limits.min, limits.max))
        return pc.if_else(pc.and_(pc.greater_equal(whole, low), pc.less_equal(whole, high)), whole, None).cast(kind)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        text = _matching(text, NUMBER)
    elif pa.types.is_boolean(kind):
        text = _matching(text, "(?i)^(true|false|0|1)$")
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:  # a date or a decimal, which no pattern vouches for
        distinct = pc.unique(text)
        each = [_cast_or_null(distinct[place : place + 1], kind) for place in range(len(distinct))]
        return pa.concat_arrays(each).take(pc.index_in(text, distinct))


def tidy_ids(ids: pa.Array) -> pa.Array:
    """A data frame with a gap saves the id 1 as 1.0."""
    ids = tidy(ids)
    if is_text(ids.type) and pc.any(pc.ends_with(ids, ".0")).as_py():
        return pc.replace_substring_regex(ids, r"^(-?\d+)\.0$", r"\1")
    return ids


def marker_of(unlabeled: Any, kind: pa.DataType) -> pa.Array:
    """The labels of this type that stand for no label: a text column may hold -1 as -1.0."""
    if pa.types.is_null(kind):
        return pa.array([], kind)
    spellings: list[str] = []
    for mark in map(str, as_list(unlabeled)):
        whole = re.fullmatch(r"(-?\d+)(\.0)?", mark)
        spellings += [whole[1], f"{whole[1]}.0"] if whole else [mark]
    return convert(tidy(pa.array(spellings, pa.string())), kind).drop_null()


def without_marks(labels: pa.Array, marker: pa.Array, gap_marks: Sequence[str] = ()) -> pa.Array:
    """Null in place of the marker's values, and of the gap marks in any letter case."""
    if len(marker):
        labels = pc.if_else(pc.is_in(labels, marker), None, labels)
    if is_text(labels.type) and gap_marks:
        labels = pc.if_else(pc.is_in(pc.ascii_lower(labels), pa.array(gap_marks, labels.type)), None, labels)
    return labels


def with_number_types(tables: Blocks[pa.Table]) -> Blocks[pa.Table]:
    """Turn text columns into numbers where that loses nothing: 007 and 1.50 stay text."""
    fits = tables.map(_exact_types).reduce(np.logical_and)
    kinds = [list(EXACT_SPELLINGS)[column.argmax()] if column.any() else None for column in fits]
    return tables.map(_retyped, kinds=kinds)


def _cast_or_null(value: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return value.cast(kind)
    except pa.ArrowInvalid:
        return pa.nulls(1, kind)


def _composed(text: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(text, MAY_COMPOSE)).as_py():
        return text
    distinct = pc.unique(text).drop_null()
    composed = pa.array([unicodedata.normalize("NFC", value) for value in distinct.to_pylist()], text.type)
    return composed.take(pc.index_in(text, distinct))


def _matching(text: pa.Array, pattern: str) -> pa.Array:
    matches = pc.match_substring_regex(text, pattern)
    return text if all_true(matches) else pc.if_else(matches, text, None)


def _exact_types(table: pa.Table) -> np.ndarray:
    def fits(column: pa.ChunkedArray, kind: pa.DataType, pattern: str) -> bool:
        if not is_text(column.type) or not all_true(pc.match_substring_regex(text := plain(column), pattern)):
            return False
        long = text.filter(pc.greater(pc.binary_length(text), 15))
        return all_true(pc.equal(_digits(long), _digits(long.cast(kind).cast(text.type))))

    return np.array([[fits(column, *spelling) for spelling in EXACT_SPELLINGS.items()] for column in table.columns])


def _digits(numbers: pa.Array) -> pa.Array:
    return pc.ascii_trim(pc.replace_substring_regex(numbers, r"e.*|[-.]", ""), "0")


def _retyped(table: pa.Table, kinds: list[pa.DataType | None]) -> pa.Table:
    columns = [column.cast(kind or column.type) for column, kind in zip(table.columns, kinds, strict=True)]
    return pa.table(columns, table.column_names)
