"""Whether a table's first row is its header."""

import re
from collections.abc import Sequence

from sslspark.errors import InputError
from sslspark.io.formats.pieces import Reading

KNOWN_NAMES = {"id", "row", "label", "labels", "text", "features", "src", "dst", "name", "class", "target"}
NUMERAL = re.compile(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*")

Row = Sequence[str | None]


def names_for(rows: Sequence[Row], said: Reading, name: str) -> Sequence[str]:
    """From the first rows: the columns' names if the file has none, and otherwise nothing."""
    if not rows:
        return ()
    width = len(rows[0])
    if said.header and len(said.header) != width:
        raise InputError(f"`header` names {len(said.header):,} columns, but {name} has {width:,}")
    if said.header is not None:
        return () if _cells(rows[0]) == _cells(said.header) else said.header
    if _cells(rows[0]) & (KNOWN_NAMES | _cells(said.named)) or not _is_like_the_rest(rows[0], rows[1:]):
        return ()
    if 1 < width <= len(said.usual):
        return said.usual[:width]
    shown = ", ".join(repr(cell or "")[:30] for cell in rows[0][:4])
    raise InputError(
        f"{name} seems to have no header, as it begins with {shown}; name its columns in order, as in "
        "`header='id,text,label'`, or pass `header='yes'` if that row is one"
    )


def _cells(row: Row) -> set[str]:
    return {cell.strip().casefold() for cell in row if cell}


def _is_like_the_rest(first: Row, rest: Sequence[Row]) -> bool:
    """Some columns hold numbers, and each begins with one. A data frame without names is headed 0, 1, 2."""
    filled = [cell for cell in first if cell]
    if len(first) > 1 and filled == list(map(str, range(len(filled)))):
        return False
    columns = [(top, [cell for cell in cells if cell]) for top, *cells in zip(first, *rest, strict=True)]
    tops = [top for top, cells in columns if top and cells and all(map(NUMERAL.fullmatch, cells))]
    return bool(tops) and all(map(NUMERAL.fullmatch, tops))
