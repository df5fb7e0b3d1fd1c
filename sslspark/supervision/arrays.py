"""Labels as scikit-learn passes them: one array, in which -1, None or NaN marks an unlabeled row."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.utils.multiclass import check_classification_targets

from sslspark.arrays import Matrix
from sslspark.data.blocks import TableBlock, plain
from sslspark.data.columns import Columns
from sslspark.engine import Engine
from sslspark.errors import InputError
from sslspark.io.frames import library_of, to_arrow
from sslspark.log import RunLog
from sslspark.scores import UNLABELED
from sslspark.supervision.rules import ARRAY_REMEDIES, ROWS_NAMED, LabelRules, listed_classes, name_rows, refuse
from sslspark.supervision.weak import Settled, WeakSources

UNLABELED_TEXT = ["-1", "-1.0", ""]


def encode_labels(y: np.ndarray, known: Iterable[Any] = ()) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's index into them. A mark such as #N/A is a class only if it is `known` as one."""
    if y.dtype.kind in "biuf":
        labelled = (y == y) & (y != -1)
    else:  # NumPy turns NaN and -1 into text when they stand in a list of strings
        texts, places = np.unique(y.astype(str), return_inverse=True)
        marks = {*UNLABELED_TEXT, *LabelRules().gap_marks(known)}
        labelled = np.array([text.strip().lower() not in marks for text in texts.tolist()], bool)[places]
    if y.dtype == object:
        labelled &= np.array([label is not None for label in y], bool)
    given = np.array(y[labelled].tolist()) if y.dtype == object else y[labelled]
    # Repeated, because scikit-learn suspects a regression when most labels are distinct, as scarce ones are.
    check_classification_targets(np.tile(given, 2))
    classes, indices = np.unique(given, return_inverse=True)
    codes = np.full(len(y), UNLABELED, np.int32)
    codes[labelled] = indices
    return classes.astype(y.dtype), codes


def vetted_labels(
    y: np.ndarray, classes: Any = None, known: Any = None, other: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """As `encode_labels`, refusing labels that look like mistakes, or are not among the `classes` if these are given.

    For a part of a stream, `known` lists the classes so far, and only the others are questioned.
    """
    rules = LabelRules.of(None if classes is None else listed_classes(classes), other=other)
    found, codes = encode_labels(y, (rules.classes or ()) if known is None else known)
    names = list(map(str, found.tolist()))
    n_unlabeled, *sizes = np.bincount(codes + 1, minlength=len(names) + 1).tolist()
    counts = dict(zip(names, sizes, strict=True))
    if known is not None and len(known):
        clashes = rules.new_clashes(sorted(counts.keys() - set(map(str, known))), map(str, known))
    else:
        clashes = rules.clashes(counts, n_unlabeled)

    def rows(wanted: list[str]) -> dict[str, str]:
        places = {name: np.flatnonzero(codes == names.index(name))[:ROWS_NAMED].tolist() for name in wanted}
        return {name: name_rows(first, counts[name], "position") for name, first in places.items()}

    refuse(clashes, rows, ARRAY_REMEDIES)
    return found, codes


def decode_labels(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The labels for these indices, and -1 for UNLABELED."""
    if (codes != UNLABELED).all():
        return classes[codes]
    return np.append(classes if classes.dtype.kind in "if" else classes.astype(object), [-1])[codes]


def weak_arrays(
    engine: Engine, found: np.ndarray, codes: np.ndarray, votes: Any, sources: WeakSources, log: RunLog
) -> tuple[Settled, np.ndarray, Matrix]:
    """From encoded labels and a matrix or frame of votes: the classes, each row's index into them, and its votes."""
    table = _vote_table(votes, len(codes))
    block, columns = TableBlock(table, 0), Columns(weak_cols=table.column_names if votes is not None else None)
    untyped = None if len(found) else sources.label_type(table.schema, columns)
    given = plain(pa.chunked_array([pa.array(found.tolist(), untyped)]))
    settled = sources.settle(engine.scatter([block]), columns, given, log)
    recoded = np.append(pc.index_in(given, settled.classes).fill_null(UNLABELED).to_numpy(), [UNLABELED])[codes]
    return settled, recoded, settled.voters.cast(block, given.take(pa.array(codes, mask=codes == UNLABELED)))


def _vote_table(votes: Any, n_rows: int) -> pa.Table:
    if votes is None:
        return pa.table({"": pa.nulls(n_rows)})
    if not (library_of(votes) or isinstance(votes, pa.Table)):
        matrix = np.asarray(votes, None if hasattr(votes, "dtype") else object)
        columns = enumerate(matrix.reshape(len(matrix), -1).T)
        votes = {f"source {index}": _vote_column(column) for index, column in columns}
    if len(table := to_arrow(votes)) != n_rows:
        raise InputError(f"votes has {len(table):,} rows, and X has {n_rows:,}")
    return table


def _vote_column(values: np.ndarray) -> pa.Array:
    """Among text, -1 abstains too."""
    return pa.array(values, mask=values.astype(str) == "-1" if values.dtype == object else None, from_pandas=True)
