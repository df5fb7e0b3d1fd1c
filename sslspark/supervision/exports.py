"""The exports of Label Studio and doccano, as tables of labels.

These tools number the rows themselves, so an export is matched by its text, unless it carries the corpus's own ids.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import TableBlock, is_text, plain, where
from sslspark.data.columns import Columns, find_column
from sslspark.data.values import tidy
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.supervision.listed import ROW_COLUMN
from sslspark.supervision.sources import row_keys

# Where Label Studio's templates put the answer, in its flat exports.
ANSWERS = ("label", "labels", "choice", "sentiment", "topic", "intent", "class", "category", "cats")


def as_listed(table: pa.Table, blocks: Blocks[TableBlock], columns: Columns, log: RunLog) -> pa.Table:
    """Any other table stays as it is."""
    names, id_name, text_name = (
        table.column_names,
        columns.id_col or ROW_COLUMN,
        next(iter(columns.text_col or []), None),
    )
    if {"annotations", "data"} <= set(names):
        tasks = table.select(["data", "annotations"]).to_pylist()
        labels, table = (
            pa.array(list(map(_choices, tasks)), pa.list_(pa.string())),
            pa.Table.from_pylist([task["data"] for task in tasks]),
        )
        if own := find_column(table.column_names, id_name):
            return pa.table({id_name: table[own], "label": labels})
    elif _is_flat_export(table, id_name):
        if not (
            answer := next(
                filter(None, (find_column(names, name) for name in (columns.label_col or "label", *ANSWERS))), None
            )
        ):
            raise InputError(
                f"the export in `labels` has no column of answers; call it label, as it has {', '.join(names)}"
            )
        labels = _answers(plain(table[answer]), is_doccano="annotation_id" not in names)
    else:
        return table
    if not (
        text_name and (text := find_column(table.column_names, text_name) or find_column(table.column_names, "text"))
    ):
        raise InputError(f"the export in `labels` has neither the input's {id_name!r} nor its text to be matched by")
    texts, labels = tidy(plain(table[text])).filter(labels.is_valid()), labels.drop_null()
    ids, found = (
        pa.concat_arrays(list(part))
        for part in zip(*blocks.map(_rows_with, name=text_name, texts=texts).collect(), strict=True)
    )
    if len(texts) and not len(ids):
        raise InputError("none of the texts of the export in `labels` is in the input")
    if missing := len(texts.unique()) - len(found.unique()):
        log.warn(f"{missing:,} of the texts of the export in `labels` are not in the input")
    last = pc.subtract(len(texts) - 1, pc.index_in(found, texts[::-1]))  # a later answer wins
    return pa.table({id_name: ids, "label": labels.take(last)})


def _is_flat_export(table: pa.Table, id_name: str) -> bool:
    """Label Studio's or doccano's, by their own columns; or else any table of texts and labels without ids."""
    names = table.column_names
    is_unkeyed = not (find_column(names, id_name) or find_column(names, "id")) and bool(find_column(names, "text"))
    return "annotation_id" in names or "Comments" in names or is_unkeyed


def _choices(task: dict[str, Any]) -> list[str] | None:
    """Of the last annotation that was not skipped."""
    for annotation in reversed(task["annotations"] or []):
        if not annotation.get("was_cancelled"):
            values = [result.get("value") or {} for result in annotation.get("result") or []]
            return [str(choice) for value in values for choice in _picked(value)] or None
    return None


def _picked(value: dict[str, Any]) -> Sequence[Any]:
    return value.get("choices") or [path[-1] for path in value.get("taxonomy") or []]


def _answers(cells: pa.Array, is_doccano: bool) -> pa.Array:
    """As lists. Both tools leave a row that was not reached empty."""

    def listed(cell: Any) -> list[str] | None:
        if isinstance(cell, str) and re.match(r'\s*\{\s*"choices"', cell):
            cell = json.loads(cell)
        if isinstance(cell, str):
            cell = re.split(r"(?<=\w\w)#(?=\w)", cell) if is_doccano else [cell]
        return list(map(str, _picked(cell) if isinstance(cell, dict) else cell or [])) or None

    if not (is_text(cells.type) or pa.types.is_nested(cells.type)):
        return cells
    lists = pa.array(map(listed, tidy(cells).to_pylist()), pa.list_(pa.string()))
    # Text such as a;b is left for the task to read.
    return (
        tidy(cells)
        if is_text(cells.type)
        and all(
            one is None or one == [cell] for one, cell in zip(lists.to_pylist(), tidy(cells).to_pylist(), strict=True)
        )
        else lists
    )


def _rows_with(block: TableBlock, name: str, texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    own = tidy(block.column(name).cast(texts.type))
    rows = where(pc.is_in(own, texts, skip_nulls=True))
    return row_keys(block).take(rows), own.take(rows)
