"""Each row's evidence for its best few classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, normalised, row_sums

UNLABELED = -1
# Bounds a row's memory, however many classes there are.
CLASSES_KEPT = 32


@dataclass(frozen=True)
class Scores:
    """Non-negative `values[i, j]` for class `classes[i, j]`. A row of zeros has no evidence.

    `classes` has a single row while every row keeps the same classes.
    """

    values: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, values: Matrix, first_class: int = 0) -> "Scores":
        """From one column for each class, counted from `first_class`."""
        if sp.issparse(values):
            values, classes = _padded(sp.csr_matrix(values))
            return cls(values, classes + first_class).best(CLASSES_KEPT)
        classes = np.arange(first_class, first_class + values.shape[1], dtype=np.int32)[None]
        return cls(values, classes).best(CLASSES_KEPT)

    @classmethod
    def blank(cls, n_rows: int, n_classes: int) -> "Scores":
        """Without evidence."""
        return cls.of(np.zeros((1, n_classes), np.float32))[np.zeros(n_rows, int)]

    @classmethod
    def stack(cls, parts: "Sequence[Scores]") -> "Scores":
        classes = parts[0].classes
        if not all(len(part.classes) == 1 and np.array_equal(part.classes, classes) for part in parts):
            classes = np.concatenate([part.row_classes for part in parts])
        return cls(np.concatenate([part.values for part in parts]), classes)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Scores":
        return Scores(self.values[chosen], self.classes if len(self.classes) == 1 else self.classes[chosen])

    @property
    def row_classes(self) -> np.ndarray:
        return np.broadcast_to(self.classes, self.values.shape)

    @property
    def has_evidence(self) -> np.ndarray:
        return row_sums(self.values) > 0

    def best(self, count: int) -> "Scores":
        if self.values.shape[1] <= count:
            return self
        kept = np.argpartition(self.values, -count, axis=1)[:, -count:]
        return Scores(*(np.take_along_axis(array, kept, axis=1) for array in (self.values, self.row_classes)))

    def beside(self, other: "Scores") -> "Scores":
        """Merge with the same rows' scores for other classes."""
        values = np.hstack([self.values, other.values])
        classes = np.hstack([self.row_classes, other.row_classes])
        return Scores(values, classes).best(CLASSES_KEPT)

    def replaced(self, chosen: np.ndarray, other: "Scores") -> "Scores":
        """With the `chosen` rows taken from `other`, which has as many columns."""
        values, classes = self.values.copy(), self.classes
        values[chosen] = other.values
        if len(classes) != 1 or len(other.classes) != 1 or not np.array_equal(classes, other.classes):
            classes = self.row_classes.copy()
            classes[chosen] = other.classes
        return Scores(values, classes)

    def weighted(self, class_weights: np.ndarray) -> "Scores":
        return Scores(self.values * class_weights.astype(self.values.dtype)[self.classes], self.classes)

    def normalised(self) -> "Scores":
        """As probabilities, in single precision."""
        return Scores(normalised(self.values).astype(np.float32, copy=False), self.classes)

    def clamped(self, y: np.ndarray) -> "Scores":
        """As probabilities, with the labelled rows certain of their label."""
        labelled = np.flatnonzero(y != UNLABELED)
        given, classes = y[labelled], self[labelled].classes
        matches = classes == given[:, None]
        missing = ~matches.any(axis=1)
        if missing.any():
            classes = self.row_classes[labelled]
            classes[missing, 0], matches[missing, 0] = given[missing], True
        return self.normalised().replaced(labelled, Scores(matches.astype(np.float32), classes))

    def class_totals(self, n_classes: int) -> np.ndarray:
        if len(self.classes) == 1:
            return np.bincount(self.classes[0], self.values.sum(axis=0, dtype=np.float64), n_classes)
        return np.bincount(self.classes.ravel(), self.values.ravel(), n_classes)

    def winners(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best class (UNLABELED without evidence) and its value."""
        rows, columns = np.arange(len(self)), self.values.argmax(axis=1)
        best = self.values[rows, columns]
        return np.where(best > 0, self.row_classes[rows, columns], UNLABELED), np.minimum(best, 1)

    def matrix(self, n_classes: int) -> Matrix:
        """CSR, with a column for each class."""
        starts = np.arange(0, self.values.size + 1, self.values.shape[1])
        return sp.csr_matrix((self.values.ravel(), self.row_classes.ravel(), starts), (len(self), n_classes))

    def distributions(self, n_classes: int) -> np.ndarray:
        """One column for each class, summing to 1; uniform without evidence."""
        if np.array_equal(self.classes, [np.arange(n_classes)]):
            full = self.values.astype(np.float64)
        else:
            np.put_along_axis(full := np.zeros((len(self), n_classes)), self.row_classes, self.values, axis=1)
        full[~self.has_evidence] = 1
        full /= row_sums(full)[:, None]
        return full


def _padded(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each row's stored values and their columns, filled to one width with zeros in columns that it lacks."""
    X = X.copy()
    X.eliminate_zeros()
    counts = np.diff(X.indptr)
    width = max(min(CLASSES_KEPT, X.shape[1]), counts.max(initial=0))
    filled = np.arange(width) < counts[:, None]
    values, columns = np.zeros(filled.shape, X.dtype), np.empty(filled.shape, np.int32)
    values[filled], columns[filled] = X.data, X.indices
    lacking = X[:, :width].toarray() == 0
    lacking &= np.cumsum(lacking, axis=1, dtype=np.int32) <= (width - counts)[:, None]
    columns[~filled] = np.nonzero(lacking)[1]
    return values, columns
