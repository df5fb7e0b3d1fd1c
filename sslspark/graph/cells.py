"""Balanced, overlapping cells that keep neighbours together.

Many small k-means clusters are put in a line so that touching clusters stay close, and the line is
cut into cells of equal weight. A row's home is its nearest cluster's cell; it also visits the cells
of clusters that are almost as near.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import laplacian

from sslspark.arrays import Matrix, hash_uniform
from sslspark.data.dataset import Vectors
from sslspark.features.projection import Projection
from sslspark.graph.leaders import Leaders
from sslspark.graph.search import nearest
from sslspark.solvers.kmeans import kmeans

CLUSTERS_PER_CELL = 32
MOST_CLUSTERS = 2048
SAMPLE_ROWS_PER_CLUSTER = 60
LLOYD_ROUNDS = 6
SKETCH_DIMENSIONS = 64
CLUSTERS_A_ROW = 3


@dataclass(frozen=True)
class Cells:
    count: int
    centres: np.ndarray
    # A cluster's rows lie at `place + u * stretch` along the line, u uniform. Only a cluster too heavy
    # for one cell, such as many copies of a row, is stretched over several.
    place: np.ndarray
    stretch: np.ndarray
    sketch: Projection | None  # gives sparse points a dense stand-in
    leaders: Leaders | None  # if a cell is searched in parts, one for each of its clusters, and not as a whole

    @staticmethod
    def sample_size(count: int) -> int:
        return _cluster_count(count) * SAMPLE_ROWS_PER_CLUSTER

    @classmethod
    def fit(cls, sample: Matrix, count: int, seed: int, by_cluster: bool = False) -> "Cells":
        sketch = Projection.from_sample(sample, "cosine", SKETCH_DIMENSIONS, seed) if sp.issparse(sample) else None
        points = sketch.transform(sample)[0] if sketch else sample
        n_clusters = min(_cluster_count(count), max(count, len(points) // 8))
        centres = kmeans(points, n_clusters, seed, LLOYD_ROUNDS, spread=False)
        leaders = Leaders.balanced(centres, points, CLUSTERS_A_ROW) if by_cluster else None
        _, near = leaders.cheapest(points, 3) if leaders else nearest(points, centres, 3)
        weights = np.bincount(near[:, 0], minlength=len(centres)) / len(points)
        pairs = (np.repeat(near[:, 0], near.shape[1]), near.ravel())
        touching = sp.csr_matrix((np.ones(near.size), pairs), shape=(len(centres),) * 2)
        order = _line_up(np.arange(len(centres)), touching + touching.T, weights, count)
        starts = np.empty(len(centres))
        starts[order] = np.cumsum(weights[order]) - weights[order]
        heavy = weights > 0.5 / count
        return cls(count, centres, np.where(heavy, starts, starts + weights / 2), weights * heavy, sketch, leaders)

    def candidates(self, rows: Vectors, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The parts of each row's nearest clusters, home first, and their distances relative to home's.

        A row in more of a cell's parts meets more of its neighbours, so there all count as equally near.
        """
        points = self.sketch.transform(rows.X)[0] if self.sketch else rows.X
        distances, clusters = (
            self.leaders.cheapest(points, width) if self.leaders else nearest(points, self.centres, width)
        )
        cells = (self.place * self.count).astype(np.int32)[clusters]
        if self.stretch.any():
            along = self.place[clusters] + hash_uniform(rows.numbers, self.count)[:, None] * self.stretch[clusters]
            cells = (along * self.count).astype(np.int32)
        cells = np.minimum(cells, self.count - 1)
        if self.leaders:
            return cells + self.count * clusters, np.ones_like(distances)
        distances += np.float32(1e-12)
        return cells, distances / distances[:, :1]

    def cell_of(self, parts: np.ndarray) -> np.ndarray:
        return parts % self.count


def _cluster_count(count: int) -> int:
    return max(4 * count, min(CLUSTERS_PER_CELL * count, MOST_CLUSTERS))


def _line_up(clusters: np.ndarray, touching: Matrix, weights: np.ndarray, count: int) -> np.ndarray:
    """Order clusters by recursive spectral bisection, splitting the weight as `count` cells would."""
    if count < 2 or len(clusters) < 3:
        return clusters
    links = touching[clusters][:, clusters].toarray()
    links += links.mean() * 0.01 + 1e-9  # joins the pieces, so that the second eigenvector is a cut
    normalised, roots = laplacian(links, normed=True, return_diag=True)
    clusters = clusters[np.argsort(np.linalg.eigh(normalised)[1][:, 1] / roots, kind="stable")]
    totals = np.cumsum(weights[clusters])
    cut = np.abs(totals - totals[-1] * (count // 2) / count).argmin() + 1
    halves = (clusters[:cut], count // 2), (clusters[cut:], count - count // 2)
    return np.concatenate([_line_up(half, touching, weights, cells) for half, cells in halves])
