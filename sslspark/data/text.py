"""A row's text, from one column or several."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import TableBlock
from sslspark.errors import InputError


def joined_text(block: TableBlock, names: Sequence[str]) -> pa.Array:
    """Each row's text columns as one text, which is empty if they all are."""
    return pc.utf8_trim_whitespace(untrimmed_text(block, names))


def untrimmed_text(block: TableBlock, names: Sequence[str]) -> pa.Array:
    """A single column is not copied."""
    parts = []
    for name in names:
        column = block.column(name)
        try:
            parts.append(column.cast(pa.large_string()).fill_null(""))
        except pa.ArrowException as error:
            raise InputError(f"column {name!r} holds {column.type}, not text (`text_col`)") from error
    return pc.binary_join_element_wise(*parts, pa.scalar("\n", pa.large_string())) if parts[1:] else parts[0]
