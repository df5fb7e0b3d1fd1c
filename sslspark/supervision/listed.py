"""Tables of ids and labels, as `labels` names them, merged into one."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.answers import read_answer, spelling
from sslspark.data.blocks import is_text, plain, where
from sslspark.data.columns import Columns, find_column, require_column
from sslspark.data.headers import header_rows
from sslspark.data.values import convert, tidy, tidy_ids
from sslspark.errors import InputError
from sslspark.io.sheets import restore
from sslspark.supervision.slips import essence

# Where the input has no ids, a separate table names its rows by their place, counted from 1.
ROW_COLUMN = "row"

Listed = tuple[pa.Array, pa.Array]  # ids and labels


def listed_parts(tables: Sequence[pa.Table], columns: Columns) -> Iterator[tuple[pa.Array, pa.ChunkedArray]]:
    """The ids and labels of each table. A checked audit sheet gives two parts: what was confirmed, and corrected."""
    for table in tables:
        names = table.column_names
        if not columns.id_col and not find_column(names, ROW_COLUMN):
            raise InputError(f"the input has no column 'id' (`id_col`), so `labels` needs a column {ROW_COLUMN!r}")
        id_name = _name(names, columns.id_col or ROW_COLUMN, "id")
        if len(repeated := header_rows(table, id_name)):
            table = table.filter(pc.invert(pc.is_in(pa.array(range(len(table))), pa.array(repeated, pa.int64()))))
        if find_column(names, "prediction") and find_column(names, "correct"):
            yield from _checked_parts(restore(table), id_name)
        else:
            yield plain(table[id_name]), table[_name(names, columns.label_col or "label", "label")]


def merged(
    parts: Sequence[Listed], id_kind: pa.DataType, kind: pa.DataType, without_marks: Callable[[pa.Array], pa.Array]
) -> tuple[Listed, int]:
    """One label for each id, the last that was given; and how many different ones were replaced."""
    ids, labels, n_replaced = pa.array([], id_kind), pa.array([], kind), 0
    for part_ids, part_labels in parts:
        new_ids, new = _pairs(part_ids, without_marks(part_labels), id_kind, kind)
        new = spelt_like(new, labels.unique().to_pylist())
        later = new.take(pc.index_in(ids, new_ids, skip_nulls=True))
        n_replaced += len(where(pc.not_equal(later, labels))) if len(labels) else 0
        ids = pa.concat_arrays([ids.filter(later.is_null()), new_ids])
        labels = pa.concat_arrays([labels.filter(later.is_null()), new])
    return (ids, labels), n_replaced


def spelt_like(labels: pa.Array, others: Sequence[str]) -> pa.Array:
    """A spreadsheet turns True into TRUE."""
    if not (is_text(labels.type) and others):
        return labels
    spellings, distinct = {essence(label): label for label in others}, labels.unique()
    respelt = [spellings.get(essence(label), label) for label in distinct.to_pylist()]
    return pa.array(respelt, labels.type).take(pc.index_in(labels, distinct))


def _name(names: Sequence[str], own: str, default: str) -> str:
    return find_column(names, own) or require_column(names, default, "in `labels`")


def _checked_parts(sheet: pa.Table, id_name: str) -> Iterator[tuple[pa.Array, pa.ChunkedArray]]:
    found = (find_column(sheet.column_names, name) for name in ("prediction", "correct", "label"))
    predictions, answers, labels = (tidy(plain(sheet[name])) if name else pa.nulls(len(sheet)) for name in found)
    ids, confirmed = plain(sheet[id_name]), []
    cells = zip(*(column.to_pylist() for column in (ids, predictions, answers, labels)), strict=True)
    for identity, prediction, correct, label in cells:
        answer = None if correct is None else read_answer(identity, correct)
        if None not in (answer, label) and answer != (spelling(label) == spelling(prediction)):
            raise InputError(f"row {identity!r} has {correct!r} under `correct`, which its label {label!r} contradicts")
        confirmed.append(bool(answer))
    mask = pa.array(confirmed, pa.bool_())
    yield ids.filter(mask), pa.chunked_array([predictions.filter(mask)])
    yield ids.filter(pc.invert(mask)), pa.chunked_array([labels.filter(pc.invert(mask))])


def _pairs(ids: pa.Array, labels: pa.Array, id_kind: pa.DataType, kind: pa.DataType) -> Listed:
    if labels.null_count == len(labels):
        return pa.array([], id_kind), pa.array([], kind)
    typed = convert(labels, kind)
    for row in where(pc.and_(labels.is_valid(), typed.is_null()))[:1]:
        raise InputError(
            f"`labels` has the label {labels[row].as_py()!r} for the id {ids[row].as_py()!r}, "
            f"but the input's labels are {kind}"
        )
    pairs = pa.table({"given": tidy_ids(ids), "label": typed}).filter(typed.is_valid())
    pairs = pairs.append_column("id", convert(plain(pairs["given"]), id_kind))
    known = pairs.drop_null().group_by("id", use_threads=False).aggregate([("label", "min"), ("label", "max")])
    for row in where(pc.not_equal(plain(known["label_min"]), plain(known["label_max"])))[:1]:
        raise InputError(f"`labels` gives the id {known['id'][row].as_py()!r} two different labels")
    # Ids that cannot be the input's stay as nulls, to be counted as unknown.
    strays = pairs.filter(pairs["id"].is_null())
    return (
        pa.concat_arrays([plain(known["id"]), plain(strays["id"])]),
        pa.concat_arrays([plain(known["label_min"]), plain(strays["label"])]),
    )
