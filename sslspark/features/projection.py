"""The projection in which distances are measured: centred, reduced and in single precision."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sslspark.arrays import Matrix, commonest_columns, spans, squared_norms, to_dense, unit_length
from sslspark.data.dataset import Dataset, Vectors

VARIANCE_KEPT = 0.8
FEWEST_COMPONENTS, MOST_COMPONENTS = 32, 128
# Up to this many features a covariance matrix is cheap, and sparse rows are treated as dense ones are.
NARROW = 1024
DENSE_SAMPLE_ROWS, SPARSE_SAMPLE_ROWS = 4_000, 30_000
MOST_SPARSE_COLUMNS = 30_000
WILD = 1000
# In units, so that squared distances stay finite.
FURTHEST = 1e15
CACHED_VALUES = 1 << 18

V = TypeVar("V", bound=Vectors)
D = TypeVar("D", bound=Dataset)


@dataclass(frozen=True)
class Projection:
    """Maps a row x to `(x[columns] - centre) @ basis / unit`, skipping each part that is None."""

    cosine: bool
    columns: np.ndarray | None = None
    centre: np.ndarray | None = None
    basis: np.ndarray | None = None
    unit: float = 1.0  # keeps squared distances within single precision's range

    @classmethod
    def fit(cls, dataset: Dataset, metric: str, n_components: int | str | None) -> "Projection":
        X = dataset.sample(DENSE_SAMPLE_ROWS).X
        if is_wide(X) and n_components is not None:
            X = dataset.sample(SPARSE_SAMPLE_ROWS).X
        return cls.from_sample(X, metric, n_components, dataset.seed)

    @classmethod
    def from_rows(cls, X: Matrix, metric: str, n_components: int | str | None, seed: int) -> "Projection":
        """From as many of the rows as it needs. Their points are dense, unless the rows are wide and not reduced."""
        return cls.from_sample(thinned(X) if is_wide(X) else to_dense(thinned(X)), metric, n_components, seed)

    @classmethod
    def from_sample(cls, X: Matrix, metric: str, n_components: int | str | None, seed: int) -> "Projection":
        wide = is_wide(X)
        cosine = metric == "cosine" or (metric == "auto" and wide)
        if cosine:
            X = unit_length(X)
        if sp.issparse(X) and n_components is None:
            return cls(cosine)
        if wide:
            return replace(cls.of_terms(X, n_components, seed), cosine=cosine)
        X = _without_wild_rows(to_dense(X))
        centre = X.mean(axis=0, dtype=np.float64).astype(X.dtype)
        X = X - centre
        unit = 1.0 if cosine else float(2.0 ** np.frexp(np.abs(X).max(initial=0))[1])
        basis = _basis((X / unit).astype(np.float32, copy=False), n_components, seed)
        return cls(cosine, None, centre, basis, unit)

    @classmethod
    def of_terms(cls, X: Matrix, n_components: int | str | None, seed: int) -> "Projection":
        """Sparse rows have no common centre to remove, and the basis covers only the commonest columns."""
        columns = commonest_columns(X, MOST_SPARSE_COLUMNS)
        return cls(True, columns, basis=_basis(X[:, columns].astype(np.float32), n_components, seed))

    def n_dimensions(self, n_features: int) -> int:
        return n_features if self.basis is None else self.basis.shape[1]

    def directions(self, points: Matrix) -> Matrix:
        """In many dimensions the rows near the mean are close to everything, yet typical of nothing."""
        return points if self.basis is None else unit_length(points)

    def transform(self, X: Matrix) -> tuple[Matrix, np.ndarray]:
        """The rows' points, and which rows have one: an empty sparse row, or a direction of zero, has none."""
        if self.columns is not None:
            X = sp.csr_matrix(X)
            is_tame = X.dtype == np.float32  # narrowing cannot overflow, and the points are scaled below
            X = (X if is_tame or not self.cosine else unit_length(X))[:, self.columns].astype(np.float32, copy=False)
            points = X @ self.basis
        elif self.centre is None:
            X = sp.csr_matrix(X)
            points = (unit_length(X) if self.cosine else X).astype(np.float32)
        else:
            points = self._centred(X, self.centre)
        if self.cosine and self.basis is not None:
            points = unit_length(points)
        if self.cosine or sp.issparse(X):
            return points, _are_nonzero(X)
        return points, np.ones(len(X), bool)

    def place(self, rows: V) -> V:
        """The rows that have a point, with it as their features."""
        points, placed = self.transform(rows.X)
        rows = rows.with_features(points)
        return rows if placed.all() else rows[placed]

    def place_all(self, dataset: D, keep: bool = True) -> D:
        n_features, points = self.n_dimensions(dataset.n_features), dataset.blocks.map(self.place)
        return replace(dataset, blocks=points.keep() if keep else points, n_features=n_features)

    def in_double(self) -> "Projection":
        """A product in single precision rounds with the batch's shape, which a row's scores would follow."""
        return self if self.centre is None or self.basis is None else replace(self, basis=self.basis.astype(np.float64))

    def _centred(self, X: Matrix, centre: np.ndarray) -> np.ndarray:
        points = np.empty((X.shape[0], self.n_dimensions(X.shape[1])), np.float32)
        for span in spans(X.shape[0], max(256, CACHED_VALUES // X.shape[1])):
            chunk = to_dense(X[span])
            # Centred before narrowing, so that a large common offset costs no precision.
            chunk = (unit_length(chunk) if self.cosine else chunk) - centre
            chunk *= 1 / self.unit
            points[span] = chunk if self.basis is None else chunk.astype(np.float32, copy=False) @ self.basis
        return np.clip(points, -FURTHEST, FURTHEST, out=points)


def is_wide(X: Matrix) -> bool:
    return sp.issparse(X) and X.shape[1] > NARROW


def thinned(X: Matrix) -> Matrix:
    return X[:: X.shape[0] // (SPARSE_SAMPLE_ROWS if is_wide(X) else DENSE_SAMPLE_ROWS) + 1]


def _are_nonzero(X: Matrix) -> np.ndarray:
    if sp.issparse(X):  # SciPy's own ways would first sort each row
        return np.diff(X.indptr - np.searchsorted(np.flatnonzero(X.data == 0), X.indptr)) > 0
    return X.any(axis=1)


def _without_wild_rows(X: np.ndarray) -> np.ndarray:
    """One sentinel such as 99999999999 would drag the centre so far that the other rows round to one point."""
    few = X[:: len(X) // 100 + 1]
    sizes = np.abs(X - np.partition(few, len(few) // 2, axis=0)[len(few) // 2]).max(axis=1)
    limit = WILD * np.quantile(sizes, 0.95, method="lower")
    return X[sizes <= limit] if 0 < limit < sizes.max() else X


def _basis(X: Matrix, n_components: int | str | None, seed: int) -> np.ndarray | None:
    """Leading principal axes as columns; None if dense rows are best left as they are."""
    n_features = X.shape[1]
    automatic = isinstance(n_components, str)
    most = MOST_COMPONENTS if isinstance(n_components, str) else n_components or n_features
    if not sp.issparse(X) and n_features <= (FEWEST_COMPONENTS if automatic else most):
        return None
    most = min(most, n_features)
    if sp.issparse(X) or n_features > NARROW:
        from sklearn.utils.extmath import randomized_svd  # slow to import, and only drivers get here

        _, singular_values, axes = randomized_svd(X, most, n_iter=3, random_state=seed)
        variances, basis = singular_values**2, axes.T
    else:
        variances, basis = scipy.linalg.eigh(X.T @ X, driver="evd", check_finite=False)
        variances, basis = variances[::-1][:most], basis[:, ::-1][:, :most]
    if automatic:
        needed = np.searchsorted(np.cumsum(variances), VARIANCE_KEPT * squared_norms(X).sum()) + 1
        # Whole vector registers cost no more than part-filled ones.
        basis = basis[:, : max(FEWEST_COMPONENTS, -(-needed // 16) * 16)]
    return np.ascontiguousarray(basis, dtype=np.float32)
