"""Kernels that bring the rows of one cluster closer. Each is a formula for any two rows, seen or not."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from sslspark.arrays import Matrix, to_dense, unit_length
from sslspark.corpus import Corpus
from sslspark.diagnostics import Diagnostics
from sslspark.graph.search import squared_distances
from sslspark.methods.cluster.anchors import Anchors, block_totals, normalised_walk
from sslspark.solvers.kmeans import Clusterings

# An eigenvector that weighs less than this in a kernel is left out.
NEGLIGIBLE = 1e-6
# An eigenvector is forgotten when its weight falls to exp(-FORGETTING).
FORGETTING = 4
MOST_AUTOMATIC_STEPS = 300


@dataclass(frozen=True)
class Spectral:
    """Its products are U f(S) U', scaled to a diagonal of 1, where U S U' is the anchors' graph W.

    A random walk of t steps has f(s) = s^t. Spectral clustering has f = 1 on the leading eigenvalues and
    0 on the others (Chapelle, Weston and Schölkopf, 2002).
    """

    anchors: Anchors
    embedding: np.ndarray  # (anchors, eigenvectors)

    @classmethod
    def fit(
        cls, points: Corpus, anchors: Anchors, n_clusters: int, n_steps: int | str | None
    ) -> tuple["Spectral", Diagnostics]:
        """A random walk, or without `n_steps` spectral clustering."""
        values, vectors = _spectrum(points, anchors)
        if isinstance(n_steps, str):
            # The walk goes on until it forgets any structure that is finer than `n_clusters`.
            n_steps = round(FORGETTING / max(1 - values[:n_clusters][-1], FORGETTING / MOST_AUTOMATIC_STEPS))
        # Each piece of the graph has an eigenvalue of 1. A tie is kept whole, since its basis is arbitrary.
        leading = values >= values[:n_clusters][-1] - NEGLIGIBLE
        weights = leading * 1.0 if n_steps is None else (values / values[0]) ** n_steps
        embedding = vectors[:, weights > NEGLIGIBLE] * np.sqrt(weights[weights > NEGLIGIBLE])
        return cls(anchors, embedding.astype(np.float32)), Diagnostics(n_anchors=len(anchors), n_steps=n_steps)

    def features(self, points: Matrix) -> np.ndarray:
        return unit_length(self.anchors.weights(points) @ self.embedding)


@dataclass(frozen=True)
class ProductKernel:
    """base(x, x') (1 - weight + weight cluster(x, x')), between points."""

    clusters: Clusterings | Spectral
    weight: float
    base: str | None
    gamma: float

    def between(self, points: Matrix, others: Matrix, their_features: Matrix) -> np.ndarray:
        together = to_dense(self.clusters.features(points) @ their_features.T).astype(np.float64)
        kernel = 1 - self.weight + self.weight * together
        if self.base == "rbf":
            kernel *= np.exp(-self.gamma * squared_distances(points, others))
        elif self.base == "linear":
            kernel *= self.gamma * to_dense(points @ others.T)
        return kernel


def _spectrum(points: Corpus, anchors: Anchors) -> tuple[np.ndarray, np.ndarray]:
    """W's non-zero eigenvalues, largest first, and the matrix that Z maps to their eigenvectors."""
    overlap, _ = points.blocks.map(block_totals, anchors=anchors, n_classes=points.n_classes).sum()
    walk, scale = normalised_walk(overlap)
    values, vectors = scipy.linalg.eigh(walk, driver="evd", overwrite_a=True)
    kept = np.flatnonzero(values > NEGLIGIBLE)[::-1]
    return values[kept], scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
