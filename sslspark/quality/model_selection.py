"""scikit-learn's cross-validation for data that is mostly unlabeled.

>>> from sklearn.datasets import load_iris
>>> from sklearn.model_selection import cross_val_score
>>> from sslspark import LabelSpreading
>>> X, y = load_iris(return_X_y=True)
>>> y[np.arange(150) % 5 > 0] = -1
>>> bool(cross_val_score(LabelSpreading(), X, y, cv=LabelledKFold(), scoring=labelled_scorer()).mean() > 0.8)
True
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import get_scorer
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.validation import check_consistent_length, column_or_1d

from sslspark.arrays import row_hashes
from sslspark.errors import InputError
from sslspark.scores import UNLABELED
from sslspark.supervision.array_tasks import array_task, encode_targets
from sslspark.supervision.arrays import encode_labels
from sslspark.supervision.tasks import CLASSES
from sslspark.validation.folds import assign_folds, survey
from sslspark.validation.spacing import Spacing


class LabelledKFold(BaseCrossValidator):
    """Tests on labelled rows only, and trains on all other rows, the unlabeled ones included.

    In y, -1, None or NaN marks an unlabeled row. Classes are spread evenly over the folds. Labelled rows
    of one group share a fold; without `groups`, identical rows do, and near-copies among numeric ones.
    """

    def __init__(self, n_splits: int = 5, random_state: Any = 0) -> None:
        if not isinstance(n_splits, int | np.integer) or n_splits < 2:
            raise InputError(f"n_splits must be an integer of at least 2, not {n_splits!r}")
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _iter_test_indices(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[np.ndarray]:
        if y is None:
            raise InputError("LabelledKFold needs y, to tell which rows are labelled")
        labelled, labels = _labelled(y, task := array_task(y))
        groups = _copies(X, labelled) if groups is None else np.asarray(groups)[labelled]
        if (distinct := len(np.unique(groups))) < self.n_splits:
            raise InputError(f"{self.n_splits} folds need as many distinct labelled rows, but there are {distinct}")
        strata = labels if task == CLASSES else np.zeros(len(labelled), int)
        folds = assign_folds(strata, groups, self.n_splits, int(check_random_state(self.random_state).randint(2**31)))
        return (labelled[folds == fold] for fold in range(self.n_splits))


def labelled_scorer(scoring: str | Callable[..., float] | None = None) -> Callable[..., float]:
    """A scorer that skips unlabeled rows. It wraps any of scikit-learn's, such as "f1_macro".

    The default is accuracy, in which a row that got no label counts as wrong; for a number, it is R^2.
    """
    return partial(_score_labelled, _accuracy if scoring is None else get_scorer(scoring))


def _score_labelled(scorer: Callable[..., float], estimator: Any, X: Any, y: Any) -> float:
    check_consistent_length(X, y)
    labelled, labels = _labelled(y, getattr(estimator, "task_", None) or array_task(y))
    if len(labelled) == 0:
        raise InputError("there is no labelled row to score; split with sslspark.LabelledKFold")
    return scorer(estimator, _safe_indexing(X, labelled), labels)


def _accuracy(estimator: Any, X: Any, y: np.ndarray) -> float:
    if getattr(estimator, "task_", CLASSES) != CLASSES:
        return estimator.score(X, y)
    # scikit-learn's own refuses a -1 among labels that are strings.
    return float(np.mean(np.asarray(estimator.predict(X), object) == y))


def _labelled(y: Any, task: str) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the labelled rows, and their labels."""
    if task != CLASSES:
        labelled = np.flatnonzero(encode_targets(y, task).codes != UNLABELED)
        return labelled, _safe_indexing(y, labelled)
    classes, codes = encode_labels(column_or_1d(y))
    labelled = np.flatnonzero(codes != UNLABELED)
    return labelled, np.array(classes.tolist())[codes[labelled]]


def _copies(X: Any, labelled: np.ndarray) -> np.ndarray:
    """Equal for copies among the labelled rows, which may be raw text or records on their way into a pipeline."""
    rows = sp.csr_matrix(X) if sp.issparse(X) else np.asarray(X, None if hasattr(X, "shape") else object)
    if rows.ndim != 2 or rows.dtype.kind not in "biuf":
        seen: dict[str, int] = {}
        return np.array([seen.setdefault(repr(row), len(seen)) for row in rows[labelled].tolist()])
    unlabeled = np.setdiff1d(np.arange(rows.shape[0]), labelled)
    own, others = (rows[part].astype(float) for part in (labelled, survey(unlabeled, unlabeled, 0)))
    # A pipeline may be about to fill in missing values.
    finite = np.isfinite(own.sum() + others.sum())
    spacing = Spacing.measure(own, np.arange(len(labelled)), others) if finite else None
    return spacing.groups if spacing else row_hashes(own)
