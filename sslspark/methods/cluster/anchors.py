"""Each row as a weighted mean of its few nearest anchors, and the graph that this implies.

With Z the (rows, anchors) weights and M the diagonal of its column sums, the graph is W = Z M^-1 Z':
a step from a row to an anchor and on to another row. Its rows sum to 1. It is never formed, because
all that is asked of it follows from the small matrix Z'Z (Liu, He and Chang, 2010).
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, reciprocal, row_sums, scale_rows
from sslspark.corpus import Corpus, Rows
from sslspark.graph.build import DECAY
from sslspark.graph.search import nearest
from sslspark.solvers.kmeans import kmeans

ROWS_PER_ANCHOR = 5
FEWEST_ANCHORS, USUAL_ANCHORS = 100, 2_000
SAMPLE_ROWS_PER_ANCHOR = 20
LLOYD_ROUNDS = 5


@dataclass(frozen=True)
class Anchors:
    points: Matrix
    n_nearest: int

    @classmethod
    def fit(cls, points: Corpus, count: int | str, n_nearest: int) -> "Anchors":
        """At the k-means centres of a sample. Spread starts spend few anchors on a clump of near copies."""
        if isinstance(count, str):
            count = int(np.clip(points.n_rows // ROWS_PER_ANCHOR, FEWEST_ANCHORS, USUAL_ANCHORS))
        size = SAMPLE_ROWS_PER_ANCHOR * count
        return cls(kmeans(points.sample(size, size).X, count, points.seed, LLOYD_ROUNDS), n_nearest)

    def __len__(self) -> int:
        return int(self.points.shape[0])

    def weights(self, points: Matrix) -> Matrix:
        """The points' rows of Z, as CSR: exp(-4 d^2 / d_s^2) for the s nearest anchors, summing to 1."""
        distances, chosen = nearest(points, self.points, self.n_nearest)
        weights = np.exp(-DECAY * scale_rows(distances, reciprocal(distances[:, -1])))
        weights /= row_sums(weights)[:, None]
        starts = np.arange(len(chosen) + 1) * chosen.shape[1]
        return sp.csr_matrix((weights.ravel(), chosen.ravel(), starts), (len(chosen), len(self)))


def block_totals(rows: Rows, anchors: Anchors, n_classes: int) -> tuple[Matrix, Matrix]:
    """These rows' shares of Z'Z and of Z'Y, both sparse."""
    weights, labelled = anchors.weights(rows.X).astype(np.float64), np.flatnonzero(rows.labelled)
    given = sp.csr_matrix((np.ones(len(labelled)), (labelled, rows.y[labelled])), (len(rows), n_classes))
    return weights.T @ weights, weights.T @ given


def normalised_walk(overlap: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """M^-1/2 Z'Z M^-1/2, which has the non-zero eigenvalues of W, and the diagonal of M^-1/2."""
    walk = overlap.toarray()
    scale = np.sqrt(reciprocal(row_sums(walk)))
    walk *= scale
    walk *= scale[:, None]
    return walk, scale
