"""Local covariance matrices, and the two distances that they give."""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import VALUES_AT_ONCE, spans


@dataclass(frozen=True)
class Shapes:
    """Row i's covariance is axes[i]' axes[i] + floors[i] I, with the rows of axes[i] orthogonal.

    Keeping a few axes makes the cost linear in the dimension.
    """

    axes: np.ndarray  # (rows, rank, dimensions)
    floors: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, neighbours: np.ndarray, rank: int, smoothing: float) -> "Shapes":
        """The covariance of each row of `neighbours`, plus `smoothing` times its largest variance in all directions."""
        size, count = neighbours.shape
        width = points.shape[1]
        axes = np.empty((size, min(rank, width, count), width))
        for span in spans(size, VALUES_AT_ONCE // (count * max(width, count))):
            local = points[neighbours[span]].astype(np.float64)
            local = (local - local.mean(axis=1, keepdims=True)) / np.sqrt(max(count - 1, 1))
            # The smaller of the two products has the same eigenvalues.
            transposed = local.swapaxes(1, 2)
            values, vectors = np.linalg.eigh(transposed @ local if width < count else local @ transposed)
            leading = vectors.swapaxes(1, 2)[:, ::-1][:, :rank]
            spreads = np.sqrt(np.maximum(values[:, ::-1][:, :rank, None], 0))
            axes[span] = leading * spreads if width < count else leading @ local
        largest = (axes[:, 0] ** 2).sum(axis=1)
        # Copies of one row have no extent, and are given a small one.
        least = 1e-6 * np.median(largest[largest > 0]) if largest.any() else 1.0
        return cls(axes, smoothing * np.maximum(largest, least))

    @property
    def variances(self) -> np.ndarray:
        """Along each axis, without the floor."""
        return np.einsum("ijk,ijk->ij", self.axes, self.axes)

    @property
    def dimensions(self) -> np.ndarray:
        """How many directions each covariance fills: its variances' participation ratio."""
        variances = self.variances / self.floors[:, None] + 1e-6
        return variances.sum(axis=1) ** 2 / (variances**2).sum(axis=1)

    def mahalanobis(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(x_j - x_i)' Sigma_i^-1 (x_j - x_i), for each row i and each j in others[i]."""
        distances, spreads = np.empty(others.shape), self.variances + self.floors[:, None]
        for span in spans(len(points), VALUES_AT_ONCE // (others.shape[1] * points.shape[1])):
            offsets = (points[others[span]] - points[span, None]).astype(np.float64)
            along = offsets @ self.axes[span].swapaxes(1, 2)
            distances[span] = np.einsum("ijk,ijk->ij", offsets, offsets) - (along**2 / spreads[span, None]).sum(axis=2)
        return np.maximum(distances, 0) / self.floors[:, None]

    def squared_hellinger(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Between zero-mean Gaussians with these rows' covariances, in a subspace that holds the axes of both."""
        _, rank, width = self.axes.shape
        common = min(width, 2 * rank)
        own = common * np.log(self.floors) + np.log1p(self.variances / self.floors[:, None]).sum(axis=1)
        pooled = np.empty(len(first))
        for span in spans(len(first), VALUES_AT_ONCE // (2 * rank * width)):
            both = np.concatenate([self.axes[first[span]], self.axes[second[span]]], axis=1)
            matrices = both.swapaxes(1, 2) @ both if width == common else both @ both.swapaxes(1, 2)
            matrices += (self.floors[first[span]] + self.floors[second[span]])[:, None, None] * np.eye(common)
            pooled[span] = np.linalg.slogdet(matrices / 2)[1]
        return np.maximum(-np.expm1((own[first] + own[second]) / 4 - pooled / 2), 0)
