"""A header line among the rows, as joining two files leaves one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import is_text, plain, where
from sslspark.errors import InputError

PADDING = ' \t"\ufeff'  # the second file's byte order mark comes along, and keeps its first name in quotes


def header_rows(table: pa.Table, *keys: str | None) -> np.ndarray:
    """The rows with the columns' names in at least two, and half, of the text columns, the first such key among them.

    One cell is no evidence, since a column `spam` may well hold the label spam.
    """
    texts = [
        place for place, field in enumerate(table.schema) if is_text(getattr(field.type, "value_type", field.type))
    ]
    texts = [place for place in texts if not pa.types.is_nested(table.schema.types[place])]
    if len(texts) < 2:
        return np.zeros(0, np.int64)
    names = table.column_names
    key = next((place for name in keys for place in texts if names[place] == name), texts[0])
    rows = where(_is_name(table.column(key), names[key]))
    if len(rows):
        matches = sum(_is_name(table.column(place).take(rows), names[place]).to_numpy(False) * 1 for place in texts)
        rows = rows[matches >= max(2, len(texts) / 2)]
    return rows


def refuse_header_rows(numbers: np.ndarray, names: list[str]) -> None:
    for number in numbers[:1]:
        shown = ", ".join(map(repr, names[:3])) + ", ..." * (len(names) > 3)
        raise InputError(f"row {int(number) + 1} repeats the header line ({shown}); remove it")


def _is_name(column: pa.ChunkedArray, name: str) -> pa.Array:
    return pc.equal(pc.utf8_trim(plain(column), PADDING), name.strip(PADDING)).fill_null(False)
