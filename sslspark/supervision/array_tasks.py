"""Tags and numbers as scikit-learn passes them: an indicator matrix, lists of tags, or an array of floats."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.data.blocks import plain
from sslspark.errors import InputError
from sslspark.scores import UNLABELED
from sslspark.supervision.forms import LabelForm, survey_labels
from sslspark.supervision.rules import ARRAY_REMEDIES, LabelRules, listed_classes
from sslspark.supervision.tag_lists import separator_of
from sslspark.supervision.targets import Targets
from sslspark.supervision.task_labels import NO_CLASSES, refuse_many_tags, tag_sets_of, targets_of, vetted_tags
from sslspark.supervision.tasks import CLASSES, TAGS

GAPS = ("None", "nan", "<NA>", "-1")
COLLECTIONS = list | tuple | set | frozenset | np.ndarray


class Encoded(NamedTuple):
    classes: np.ndarray
    codes: np.ndarray  # for each row: an index into the classes or the targets, or UNLABELED
    targets: Targets | None = None
    is_matrix: bool = False  # tags came as indicators

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes != UNLABELED])

    @property
    def strata(self) -> np.ndarray:
        """What stands for each row's class."""
        return self.codes if self.targets is None else self.targets.strata(self.counts)[self.codes]


def array_task(y: Any) -> str:
    """Without a gap, fractions are left to be refused, as scikit-learn asks of a classifier."""
    if _indicators(y) is not None or (_lists(y) is not None and _longest(y) > 1):
        return TAGS
    if _lists(y) is not None or (values := np.asarray(y)).dtype.kind != "f" or not np.isnan(values).any():
        return CLASSES
    form = LabelForm.of("auto", survey_labels(pa.array(values.ravel())), values.size, "", None, True)
    return form.task if form else CLASSES


def without_lists(y: Any) -> Any:
    """Lists of at most one label are classes."""
    cells = _lists(y)
    if cells is None or (isinstance(y, list) and all(cells)):  # the latter is a column, as scikit-learn sees it
        return y
    return np.array([cell[0] if cell else None for cell in cells], object)


def encode_targets(y: Any, task: str, classes: Any = None) -> Encoded:
    if task == TAGS and (matrix := _indicators(y)) is not None:
        return _from_indicators(*matrix, classes)
    cells = _lists(y)
    try:
        column = plain(pa.chunked_array([pa.array(np.asarray(y) if cells is None else cells, from_pandas=True)]))
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"Unknown label type: the labels must be of one type ({error})") from error
    form = LabelForm.of(task, survey_labels(column), len(column), "" if task == TAGS else None, None, True)
    assert form
    labels = form.read(column)
    distinct = labels.unique().drop_null().sort()
    codes, tags = pc.index_in(labels, distinct).fill_null(UNLABELED).to_numpy(), NO_CLASSES
    if task == TAGS:
        rules, kind = LabelRules.of(classes and listed_classes(classes)), form.kind(column.type)
        tags = vetted_tags(distinct, np.bincount(codes[codes != UNLABELED]), kind, rules, ARRAY_REMEDIES)
    return Encoded(np.array(tags.to_pylist()), codes, targets_of(task, distinct, tags)[0])


def tag_lists(y: Any) -> list[list[str]]:
    """Each row's tags as text, however y spells them."""
    cells = _lists(y)
    column = plain(pa.chunked_array([pa.array(np.asarray(y) if cells is None else cells, from_pandas=True)]))
    return tag_sets_of(
        LabelForm(TAGS, separator=separator_of(survey_labels(column).cells)).read(column).fill_null("[]")
    )


def _indicators(y: Any) -> tuple[Any, np.ndarray] | None:
    """The labelled rows as CSR, and which they are. A row of -1 or NaN is unlabeled."""
    if not sp.issparse(y):
        if (rows := _lists(y)) is not None:
            width = max(len(row or ()) for row in rows)
            y = [[-1] * width if row is None else row for row in rows]
        elif getattr(y, "ndim", 0) == 2 and hasattr(y, "isna"):
            y = y.astype(object).where(~y.isna(), -1).to_numpy().tolist()
        try:
            values = np.asarray(y)
        except ValueError:  # ragged
            return None
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            return None
        y = np.nan_to_num(values.astype(float), nan=-1)
    if (matrix := sp.csr_matrix(y, dtype=np.float32)).shape[1] < 2 or not np.isin(matrix.data, (-1, 0, 1)).all():
        return None
    gaps = (matrix < 0).getnnz(axis=1)
    for row in np.flatnonzero((gaps > 0) & (matrix > 0).getnnz(axis=1).astype(bool))[:1]:
        raise InputError(f"row {row} of y has both tags and gaps; a row is either labelled, with 0 and 1, or unlabeled")
    return matrix[gaps == 0], gaps == 0


def _from_indicators(matrix: Any, labelled: np.ndarray, classes: Any) -> Encoded:
    refuse_many_tags(n_tags := matrix.shape[1])
    if len(names := np.arange(n_tags) if classes is None else np.array(listed_classes(classes))) != n_tags:
        raise InputError(f"y has {n_tags:,} columns, but classes names {len(names):,}")
    matrix.eliminate_zeros()
    sets, codes = dict[tuple, int](), np.full(len(labelled), UNLABELED, np.int32)
    codes[labelled] = [sets.setdefault(tuple(own), len(sets)) for own in matrix.tolil().rows]
    return Encoded(names, codes, Targets.of_tags(list(sets), n_tags), True)


def _lists(y: Any) -> list | None:
    """If any cell is a collection."""
    if sp.issparse(y) or getattr(y, "ndim", 1) != 1 or getattr(getattr(y, "dtype", None), "kind", "O") not in "OV":
        return None
    to_list = getattr(y, "to_pylist", None) or getattr(y, "to_list", None)
    cells = to_list() if to_list else list(y) if hasattr(y, "__iter__") else []
    if not any(isinstance(cell, COLLECTIONS) for cell in cells):
        return None
    return [list(cell) if isinstance(cell, COLLECTIONS) else None if str(cell) in GAPS else [cell] for cell in cells]


def _longest(y: Any) -> int:
    return max(len(cell or ()) for cell in _lists(y) or [None])
