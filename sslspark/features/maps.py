"""The features in which a model is linear: a projection's own coordinates, or an RBF kernel's."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sslspark.arrays import VALUES_AT_ONCE, Matrix, chunks, hash_uniform, squared_norms, stack_rows, to_dense
from sslspark.data.dataset import Vectors
from sslspark.features.projection import Projection

# Directions of the landmarks' kernel matrix below this are rounding error in single precision.
SMALLEST_EIGENVALUE = 1e-5
# Keeps kernel values out of the subnormal range, where arithmetic is slow.
LARGEST_EXPONENT = 40


@dataclass(frozen=True)
class FeatureMap:
    """A row's features are `expand(point) @ basis`, with a matrix or a number as the basis.

    With landmarks Z the expansion is k(x, Z) and the basis is k(Z, Z)^-1/2: Nystroem's map, whose products are
    the kernel's own wherever one row is a landmark. Passes over the corpus multiply the basis into the weights,
    so they never form the features.
    """

    projection: Projection
    columns: np.ndarray | None = None  # those in use, if the rows are wide and sparse
    basis: np.ndarray = field(default_factory=lambda: np.array(1.0))
    landmarks: Matrix | None = None
    gamma: float = 0.0

    @classmethod
    def linear(cls, projection: Projection, columns: np.ndarray | None, points: Matrix) -> Self:
        """Scaled to a total variance of 1, so that C means the same in any units."""
        return cls(projection, columns, np.array(total_variance(points) ** -0.5))

    @classmethod
    def rbf(cls, projection: Projection, points: Matrix, landmarks: Matrix, gamma: float | None) -> Self:
        gamma = float(gamma * projection.unit**2) if gamma else 0.5 / total_variance(points)
        precise = landmarks.astype(np.float64)
        gram = rbf_kernel(precise, precise, gamma)
        # Exact zeros keep groups that are far apart out of each other's eigenvectors.
        values, vectors = scipy.linalg.eigh(gram * (gram > np.exp(1 - LARGEST_EXPONENT)), driver="evd")
        kept = values > SMALLEST_EIGENVALUE
        return cls(projection, None, (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32), landmarks, gamma)

    def expand(self, points: Matrix) -> Matrix:
        if self.landmarks is None:
            return points if self.columns is None else points[:, self.columns]
        return rbf_kernel(points, self.landmarks, self.gamma)

    def chunks(self, X: Matrix, n_columns: int) -> list[slice]:
        """Spans of rows whose expansions, and `n_columns` scores, take little memory."""
        if self.columns is not None:
            # Each chunk of wide rows also costs a copy of the weights, so it may as well be as large.
            return chunks(X.shape[0], min(n_columns, VALUES_AT_ONCE // len(self.columns)))
        width = self.projection.n_dimensions(X.shape[1])
        return chunks(X.shape[0], max(width if self.landmarks is None else len(self.basis), n_columns))

    def of(self, points: Matrix) -> Matrix:
        if self.landmarks is None:
            return self.expand(points) * np.float32(self.basis)  # which for dense points may be one for each column
        return stack_rows([self.expand(points[span]) @ self.basis for span in self.chunks(points, 1)])

    def fold(self, weights: np.ndarray) -> np.ndarray:
        """Weights on the features, as weights on the expansion. The last row is the intercept."""
        return np.vstack([np.dot(self.basis, weights[:-1]), weights[-1]])

    def unfold(self, gradient: np.ndarray) -> np.ndarray:
        """The chain rule through `fold`."""
        return np.vstack([np.dot(self.basis.T, gradient[:-1]), gradient[-1]])


def rbf_kernel(X: Matrix, landmarks: Matrix, gamma: float) -> np.ndarray:
    """exp(-gamma |x - landmark|^2) for each row and landmark."""
    exponents = to_dense(X @ (landmarks.T * (2 * gamma)))
    exponents -= gamma * squared_norms(landmarks)
    exponents -= gamma * squared_norms(X)[:, None]
    return np.exp(np.clip(exponents, -LARGEST_EXPONENT, 0, out=exponents), out=exponents)


def draw_landmarks(points: Vectors, labelled: np.ndarray, count: int, seed: int) -> Matrix:
    """The `labelled` points, in up to half the places, and the rest at random."""
    draws, given = hash_uniform(points.numbers, seed + 1), np.flatnonzero(labelled)  # the seed itself drew the sample
    draws[given[np.argsort(draws[given])[: count // 2]]] = -1
    return points.X[np.sort(np.argsort(draws, kind="stable")[:count])]


def column_variances(X: Matrix) -> np.ndarray:
    if sp.issparse(X):
        return np.maximum(column_means(X.multiply(X)) - column_means(X) ** 2, 0)
    return np.maximum(np.einsum("ij,ij->j", X, X) / len(X) - column_means(X) ** 2, 0)


def column_means(X: Matrix) -> np.ndarray:
    return np.asarray(X.sum(axis=0, dtype=np.float64)).ravel() / X.shape[0]


def total_variance(points: Matrix) -> float:
    """Half the mean squared distance between two points; 1 if they are all the same."""
    total = float(column_variances(points).sum())
    return total if total > 1e-6 * float(squared_norms(points).mean()) else 1.0
